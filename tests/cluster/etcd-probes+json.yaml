# The tests' etcd is older than the probe endpoints that kubeadm asks for.
- {op: replace, path: /spec/containers/0/startupProbe/httpGet/path, value: /health}
- {op: replace, path: /spec/containers/0/livenessProbe/httpGet/path, value: /health}
- {op: replace, path: /spec/containers/0/readinessProbe/httpGet/path, value: /health}
