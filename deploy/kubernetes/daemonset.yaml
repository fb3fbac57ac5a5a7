# One agent on every Linux node. It needs no API credentials, and neither the host's network nor
# its PID namespace: the probes see every namespace from the kernel.
apiVersion: v1
kind: Namespace
metadata:
  name: nagleprobe
  labels:
    # The baseline standard allows neither these capabilities nor hostPath.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nagleprobe
  namespace: nagleprobe
  labels:
    app.kubernetes.io/name: nagleprobe
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nagleprobe
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nagleprobe
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: nagleprobe
          # Build it from deploy/Containerfile, and put your registry in front of the name.
          image: nagleprobe:0.2.0
          args: [serve, --listen, ":9940"]
          ports:
            - name: metrics
              containerPort: 9940
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            initialDelaySeconds: 10
            periodSeconds: 30
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            # Room for a trace started with kubectl exec. A CPU limit would lose events in a storm.
            limits: {memory: 192Mi}
          securityContext:
            # Kubernetes gives added capabilities to root only.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # Before Linux 5.11 add SYS_RESOURCE, and for the kprobe back end SYS_ADMIN.
              add: [BPF, PERFMON]
            seccompProfile:
              type: RuntimeDefault
          # Only the names in these folders are read.
          volumeMounts:
            - {name: pods, mountPath: /var/log/pods, readOnly: true}
            - {name: containers, mountPath: /var/log/containers, readOnly: true}
      volumes:
        - name: pods
          hostPath: {path: /var/log/pods}
        - name: containers
          hostPath: {path: /var/log/containers}
