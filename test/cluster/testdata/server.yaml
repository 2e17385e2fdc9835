apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Namespace }}
  labels:
    flux-sharder/test: default
    # For the pod of signal.yaml.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata: {name: git, namespace: {{ .Namespace }}}
data:
  # Git's HTTP protocol, as far as a shallow clone needs it. The tests upload both replies with each commit.
  git: |
    #!/bin/busybox sh
    repository=${PATH_INFO#/}
    cd "/srv/${repository%%/*}" || exit
    if [ "$REQUEST_METHOD" = GET ]; then
      type=advertisement reply=refs
    else
      type=result reply=$(busybox head -c "$CONTENT_LENGTH" | busybox grep -Eo -m1 'want [0-9a-f]{40}' | busybox cut -c6-)
    fi
    printf 'Content-Type: application/x-git-upload-pack-%s\r\n\r\n' $type
    exec busybox cat "$reply"
---
apiVersion: v1
kind: Pod
metadata: {name: git, namespace: {{ .Namespace }}}
spec:
  terminationGracePeriodSeconds: 0
  automountServiceAccountToken: false
  securityContext: {runAsNonRoot: true, runAsUser: 65534, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: git
      image: {{ .Image }}
      command: [/bin/busybox, httpd, -f, -p, "8080", -h, /www]
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts:
        - {name: script, mountPath: /www/cgi-bin}
        - {name: replies, mountPath: /srv}
  volumes:
    - {name: script, configMap: {name: git, defaultMode: 0555}}
    - {name: replies, emptyDir: {}}
