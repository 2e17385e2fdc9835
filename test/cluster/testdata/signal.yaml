# A container's first process ignores KILL and STOP from within its pod, so these come from the node's side.
# A process that was stopped goes on when this pod is deleted, and after ten minutes in any case.
apiVersion: v1
kind: Pod
metadata: {name: {{ .Name }}, namespace: {{ .Namespace }}}
spec:
  nodeName: {{ .Target.Spec.NodeName }}
  hostPID: true
  restartPolicy: Never
  automountServiceAccountToken: false
  tolerations: [{operator: Exists}]
  containers:
    - name: signal
      image: {{ .Image }}
      securityContext: {runAsUser: 0, capabilities: {drop: [ALL], add: [KILL]}}
      env:
        - {name: SIGNAL, value: {{ .Signal }}}
        # Only that container has this path among its mounts.
        - {name: MOUNT, value: "/pods/{{ .Target.UID }}/containers/{{ (index .Target.Spec.Containers 0).Name }}/"}
      command: [/bin/busybox, sh, -c]
      args:
        - |
          set -- `busybox grep -ls "$MOUNT" /proc/[0-9]*/mountinfo | busybox cut -d/ -f3`
          [ $# = 1 ] || { echo "found $# processes, want one"; exit 1; }
          trap : TERM
          kill -$SIGNAL $1 && echo sent || exit
          [ $SIGNAL = STOP ] || exit 0
          busybox sleep 600 & wait
          kill $!
          kill -CONT $1
