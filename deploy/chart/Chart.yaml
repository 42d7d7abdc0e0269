apiVersion: v2
name: tickwell
description: A highly available job scheduler with a web dashboard
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
