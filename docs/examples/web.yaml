# A first attempt at a Deployment: no image tag, no readiness probe, no resources.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: nginx
          livenessProbe:
            httpGet: {path: /, port: 80}
