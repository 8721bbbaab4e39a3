# For the Dask Kubernetes operator. It needs the image and the three secrets of docs/clusters.md.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: scalecat
spec:
  scheduler:
    spec:
      securityContext: { runAsNonRoot: true, fsGroup: 1000 }
      containers:
        - name: scheduler
          image: scalecat
          imagePullPolicy: IfNotPresent
          args: [scheduler]
          env:
            - { name: LISTEN, value: 0.0.0.0 }
            - { name: DASHBOARD, value: 0.0.0.0 } # the operator calls it before it removes a worker
          ports:
            - { name: tcp-comm, containerPort: 8786, protocol: TCP }
            - { name: http-dashboard, containerPort: 8787, protocol: TCP }
          readinessProbe:
            tcpSocket: { port: tcp-comm }
          volumeMounts:
            - { name: certificates, mountPath: /certificates, readOnly: true }
      volumes:
        - name: certificates
          secret: { secretName: scalecat-scheduler, defaultMode: 288 }
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: scalecat
        dask.org/component: scheduler
      ports:
        - { name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP }
        - { name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP }
  worker:
    replicas: 2
    spec:
      securityContext: { runAsNonRoot: true, fsGroup: 1000 }
      containers:
        - name: worker
          image: scalecat
          imagePullPolicy: IfNotPresent
          # The operator's own address for the scheduler is tcp://.
          args: [worker, "tls://scalecat-scheduler:8786", --name, $(DASK_WORKER_NAME), --memory-limit, 2GiB]
          envFrom:
            - secretRef: { name: scalecat-s3 }
          resources:
            requests: { cpu: "1", memory: 2300Mi }
            limits: { memory: 2300Mi }
          volumeMounts:
            - { name: certificates, mountPath: /certificates, readOnly: true }
      volumes:
        - name: certificates
          secret: { secretName: scalecat-worker, defaultMode: 288 }
---
# The dashboard has no login, so only the operator may reach it. `kubectl port-forward` still works.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: scalecat-scheduler
spec:
  podSelector:
    matchLabels: { dask.org/cluster-name: scalecat, dask.org/component: scheduler }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 8786, protocol: TCP }]
    - ports: [{ port: 8787, protocol: TCP }]
      from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: dask-operator }
          podSelector:
            matchLabels: { app.kubernetes.io/name: dask-kubernetes-operator }
