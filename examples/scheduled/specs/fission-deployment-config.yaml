apiVersion: fission.io/v1
kind: DeploymentConfig
name: scheduled
uid: 6e01a42b-e2c7-4dbd-a37a-806fc4bb1309
