apiVersion: fission.io/v1
kind: DeploymentConfig
name: webhook
uid: cbbd38d7-4ab5-484a-b827-1a5985e62104
