apiVersion: fission.io/v1
kind: DeploymentConfig
name: pipeline
uid: dc19a56d-f692-4eb8-b44d-111229e69b98
