# Replicas of reins serve on a NATS cluster that is already running. They keep no
# state of their own. docs/install.md says which secrets to create first.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reins
spec:
  replicas: 3
  selector:
    matchLabels: {app: reins}
  template:
    metadata:
      labels: {app: reins}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: reins}
      containers:
        - name: reins
          image: reins:latest # the image that you built from the Dockerfile
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --listen=:7346
            - --url=https://reins:7346 # as clients reach it
            - --https-cert=/etc/reins/https/tls.crt
            - --https-key=/etc/reins/https/tls.key
            - --tlsca=/etc/reins/nats/ca.crt
          env:
            - name: REINS_JOURNAL
              valueFrom:
                secretKeyRef: {name: reins-nats, key: url}
          ports:
            - {name: https, containerPort: 7346}
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            initialDelaySeconds: 30
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: https, mountPath: /etc/reins/https, readOnly: true}
            - {name: nats, mountPath: /etc/reins/nats, readOnly: true}
      volumes:
        - name: https
          secret: {secretName: reins-https}
        - name: nats
          secret:
            secretName: reins-nats
            items: [{key: ca.crt, path: ca.crt}]
---
apiVersion: v1
kind: Service
metadata:
  name: reins
spec:
  selector: {app: reins}
  ports:
    - {name: https, port: 7346, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: reins
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: reins}
