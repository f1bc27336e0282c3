apiVersion: fission.io/v1
kind: DeploymentConfig
name: perl
uid: e61399b4-1816-4191-8138-e20dedf55723
