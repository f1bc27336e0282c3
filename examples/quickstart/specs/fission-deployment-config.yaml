apiVersion: fission.io/v1
kind: DeploymentConfig
name: quickstart
uid: 6b1d7f0e-52c4-4f0b-9a57-0c3e8d1a9b24
