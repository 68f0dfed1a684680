apiVersion: v1
kind: Namespace
metadata:
  name: safeguards-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
