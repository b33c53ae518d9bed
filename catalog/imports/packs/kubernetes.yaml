format: 1
overwrite: false
tenant: {slug: __TENANT__}

connections:
  - {name: kubernetes, url: __URL__}

tools:
  - name: kubernetes_list_namespaces
    description: Lists the namespaces of the Kubernetes cluster. Start here if you do not know where a service runs.
    kind: read
    connection: kubernetes
    http:
      method: GET
      path: /api/v1/namespaces?limit=200
      select: "{namespaces: items[].metadata.name, continue: metadata.continue}"
    input_schema:
      type: object
      properties:
        continue: &continue
          type: string
          description: For the next page, the `continue` value of the page before. It is null on the last page.

  - name: kubernetes_list_deployments
    description: Lists the deployments in a namespace, with their images and how many of their pods are ready.
    kind: read
    connection: kubernetes
    http:
      method: GET
      path: /apis/apps/v1/namespaces/{namespace}/deployments?limit=100
      select: >-
        {deployments: items[].{name: metadata.name, images: spec.template.spec.containers[].image,
        replicas: spec.replicas, ready: status.readyReplicas || `0`}, continue: metadata.continue}
    input_schema:
      type: object
      properties:
        namespace: &namespace {type: string, pattern: "^[a-z0-9][a-z0-9-]{0,62}$", description: The namespace.}
        labelSelector: &labels
          type: string
          description: Only objects with these labels, such as `app=checkout,tier=web`.
        continue: *continue
      required: [namespace]
    target: "kubernetes/{{ namespace }}"

  - name: kubernetes_get_deployment
    description: >-
      Gives a deployment's current revision, images, label selector and rollout status. Read it before you scale it or
      roll it back.
    kind: read
    connection: kubernetes
    http:
      method: GET
      path: &deployment_path /apis/apps/v1/namespaces/{namespace}/deployments/{name}
      select: >-
        {name: metadata.name, revision: metadata.annotations."deployment.kubernetes.io/revision",
        change_cause: metadata.annotations."kubernetes.io/change-cause",
        containers: spec.template.spec.containers[].{name: name, image: image}, replicas: spec.replicas,
        paused: spec.paused || `false`, selector: spec.selector, status: status, uid: metadata.uid,
        generation: metadata.generation, resource_version: metadata.resourceVersion}
    input_schema: &one_object
      type: object
      properties:
        namespace: *namespace
        name: &name {type: string, pattern: "^[a-z0-9][a-z0-9.-]{0,252}$", description: The object's name.}
      required: [namespace, name]
    target: &deployment "kubernetes/{{ namespace }}/deployment/{{ name }}"

  - name: kubernetes_list_revisions
    description: >-
      Lists a deployment's rollout history, which is its ReplicaSets, with the images of each. Take the labels from the
      deployment's selector. Other deployments can match too, so check `deployment` in each row.
    kind: read
    connection: kubernetes
    http:
      method: GET
      path: /apis/apps/v1/namespaces/{namespace}/replicasets?limit=100
      select: >-
        {revisions: items[].{name: metadata.name, deployment: metadata.ownerReferences[0].name,
        revision: metadata.annotations."deployment.kubernetes.io/revision",
        change_cause: metadata.annotations."kubernetes.io/change-cause", created: metadata.creationTimestamp,
        images: spec.template.spec.containers[].image, replicas: spec.replicas}, continue: metadata.continue}
    input_schema:
      type: object
      properties: {namespace: *namespace, labelSelector: *labels, continue: *continue}
      required: [namespace, labelSelector]
    target: "kubernetes/{{ namespace }}"

  - name: kubernetes_get_revision
    description: >-
      Gives the whole pod template of one revision, to compare revisions or to roll back. `name` is a ReplicaSet's name
      from kubernetes_list_revisions.
    kind: read
    connection: kubernetes
    http:
      method: GET
      path: /apis/apps/v1/namespaces/{namespace}/replicasets/{name}
      select: >-
        {deployment: metadata.ownerReferences[0].name,
        revision: metadata.annotations."deployment.kubernetes.io/revision", template: spec.template}
    input_schema: *one_object
    target: "kubernetes/{{ namespace }}/replicaset/{{ name }}"

  - name: kubernetes_list_pods
    description: Lists the pods in a namespace, with each container's readiness, restarts and reason for waiting.
    kind: read
    connection: kubernetes
    http:
      method: GET
      path: /api/v1/namespaces/{namespace}/pods?limit=100
      select: >-
        {pods: items[].{name: metadata.name, phase: status.phase, ready: status.containerStatuses[].ready,
        restarts: status.containerStatuses[].restartCount, waiting: status.containerStatuses[].state.waiting.reason,
        node: spec.nodeName, created: metadata.creationTimestamp}, continue: metadata.continue}
    input_schema:
      type: object
      properties: {namespace: *namespace, labelSelector: *labels, continue: *continue}
      required: [namespace]
    target: "kubernetes/{{ namespace }}"

  - name: kubernetes_get_pod
    description: Gives a pod's owner and the state of its containers, with why each last stopped, such as OOMKilled.
    kind: read
    connection: kubernetes
    http:
      method: GET
      path: &pod_path /api/v1/namespaces/{namespace}/pods/{name}
      select: >-
        {name: metadata.name, owner_kind: metadata.ownerReferences[0].kind, owner: metadata.ownerReferences[0].name,
        node: spec.nodeName, phase: status.phase, problems: status.conditions[?status != 'True'].message,
        containers: [status.initContainerStatuses, status.containerStatuses][], uid: metadata.uid}
    input_schema: *one_object
    target: &pod "kubernetes/{{ namespace }}/pod/{{ name }}"

  - name: kubernetes_get_pod_logs
    description: Gives the last lines of a container's log. For a container that crashed, set `previous`.
    kind: read
    connection: kubernetes
    http: {method: GET, path: "/api/v1/namespaces/{namespace}/pods/{name}/log"}
    input_schema:
      type: object
      properties:
        namespace: *namespace
        name: *name
        tailLines: {type: integer, minimum: 1, maximum: 1000, description: How many lines. Start with 100.}
        container: {type: string, description: "The container, if the pod has several."}
        previous: {type: boolean, description: The log from before the last restart.}
      required: [namespace, name, tailLines]
    target: *pod

  - name: kubernetes_list_events
    description: Lists recent events in a namespace, such as failed probes, failed image pulls and scheduling problems.
    kind: read
    connection: kubernetes
    http:
      method: GET
      path: /api/v1/namespaces/{namespace}/events?limit=100
      select: >-
        {events: items[].{at: lastTimestamp || eventTime, type: type, reason: reason, kind: involvedObject.kind,
        name: involvedObject.name, count: count, message: message}, continue: metadata.continue}
    input_schema:
      type: object
      properties:
        namespace: *namespace
        fieldSelector:
          type: string
          description: Such as `type=Warning` or `involvedObject.name=checkout`.
        continue: *continue
      required: [namespace]
    target: "kubernetes/{{ namespace }}"

  - name: kubernetes_get_config_map
    description: Gives the keys and text values of a ConfigMap.
    kind: read
    connection: kubernetes
    http:
      method: GET
      path: &config_path /api/v1/namespaces/{namespace}/configmaps/{name}
      select: "{name: metadata.name, data: data, uid: metadata.uid, resource_version: metadata.resourceVersion}"
    input_schema: *one_object
    target: &config "kubernetes/{{ namespace }}/configmap/{{ name }}"

  - name: kubernetes_get_secret
    description: Shows that a Secret exists, and which keys it has. Its values are always masked.
    kind: read
    connection: kubernetes
    http:
      method: GET
      path: /api/v1/namespaces/{namespace}/secrets/{name}
      # Without the annotations, where `kubectl apply` keeps a second copy of the values.
      select: "{name: metadata.name, type: type, created: metadata.creationTimestamp, data: data}"
    input_schema: *one_object
    sensitive: [/data/*]
    target: "kubernetes/{{ namespace }}/secret/{{ name }}"

  - name: kubernetes_rollback_deployment
    description: >-
      Rolls a deployment back by replacing its whole pod template with an earlier revision's, as `kubectl rollout undo`
      does. The rollout goes on after this returns, so watch it with kubernetes_get_deployment.
    connection: kubernetes
    http:
      method: PATCH
      path: *deployment_path
      content_type: &patch application/strategic-merge-patch+json
      parameters: &rollback_parameters
        template: {in: body, at: /spec/template}
        # Without this, what the newer revision added would be merged in and stay.
        strategy: {in: body, at: /spec/template/$patch}
        # It describes the newer revision, and the controller would copy it to the earlier one.
        change_cause: {in: body, at: /metadata/annotations/kubernetes.io~1change-cause}
        author: {in: body, at: /metadata/annotations/signalbox~1last-rollback-by}
      select: &changed >-
        {name: metadata.name, images: spec.template.spec.containers[].image, replicas: spec.replicas,
        generation: metadata.generation}
    input_schema: &rollback_schema
      type: object
      properties:
        namespace: *namespace
        name: *name
        template:
          type: object
          description: >-
            The `template` from kubernetes_get_revision. Remove its label `pod-template-hash`, and change nothing else.
          properties:
            metadata:
              type: object
              properties:
                labels: {type: object, not: {required: [pod-template-hash]}}
              required: [labels]
            spec:
              type: object
              properties:
                containers:
                  type: array
                  minItems: 1
                  items:
                    type: object
                    properties: {name: {type: string}, image: {type: string}}
                    required: [name, image]
              required: [containers]
          required: [metadata, spec]
          additionalProperties: false
      required: [namespace, name, template]
    fixed: &rollback_fixed {strategy: replace, change_cause: null, author: "{{ actor.email }}"}
    target: *deployment
    effect: >-
      Replace the pod template of deployment {{ namespace }}/{{ name }} with one that runs{% for container in
      template.spec.containers %} {{ container.image }}{% endfor %}{% if template.spec.initContainers %}, after{% for
      container in template.spec.initContainers %} {{ container.image }}{% endfor %}{% endif %}{% if
      template.spec.serviceAccountName or template.spec.serviceAccount %}, as the service account {{
      template.spec.serviceAccountName or template.spec.serviceAccount }}{% endif %}
    runbook: &runbook runbook://kubernetes/failing-deployment
    version: &deployment_version
      tool: kubernetes_get_deployment
      arguments: &same_object {namespace: "{{ namespace }}", name: "{{ name }}"}
      # The generation rises with each change to the spec, and not with the status.
      select: "[uid, generation]"
      pointer: /resource_version
      send_as: /metadata/resourceVersion
    preview:
      tool: kubernetes_try_rollback
      arguments: {<<: *same_object, template: "{{ template }}"}
    rules:
      - when: >-
          args.template.spec.exists(key, key in ["hostNetwork", "hostPID", "hostIPC"]
          && args.template.spec[key] == true)
        then: deny
        message: A template cannot share the node's network or processes.
      - when: >-
          has(args.template.spec.volumes) && args.template.spec.volumes.exists(volume, has(volume.hostPath))
        then: deny
        message: A template cannot mount the node's files.
      - when: >-
          args.template.spec.containers.exists(c, has(c.securityContext) && (has(c.securityContext.privileged) &&
          c.securityContext.privileged || has(c.securityContext.capabilities) && has(c.securityContext.capabilities.add)
          && c.securityContext.capabilities.add.exists(name, !(name in ["AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER",
          "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"]))))
        then: deny
        message: &privileged A template cannot have a privileged container, or add a capability beyond the baseline.
      - when: >-
          has(args.template.spec.initContainers) &&
          args.template.spec.initContainers.exists(c, has(c.securityContext) && (has(c.securityContext.privileged) &&
          c.securityContext.privileged || has(c.securityContext.capabilities) && has(c.securityContext.capabilities.add)
          && c.securityContext.capabilities.add.exists(name, !(name in ["AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER",
          "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"]))))
        then: deny
        message: *privileged
      - then: approve
        message: Signalbox cannot check that the template is an earlier revision's, so read it before you approve.

  # It is in no toolset. Only approvers see what it gives.
  - name: kubernetes_try_rollback
    description: Has the API server check a rollback without making it, and gives the pod template that would result.
    kind: read
    connection: kubernetes
    http:
      method: PATCH
      path: /apis/apps/v1/namespaces/{namespace}/deployments/{name}?dryRun=All
      content_type: *patch
      parameters: *rollback_parameters
      select: "{replicas: spec.replicas, template: spec.template}"
    input_schema: *rollback_schema
    fixed: *rollback_fixed
    target: *deployment

  - name: kubernetes_scale_deployment
    description: Sets how many pods a deployment runs. An autoscaler, if it has one, can change the number again.
    connection: kubernetes
    http:
      method: PATCH
      path: *deployment_path
      content_type: *patch
      parameters:
        replicas: {in: body, at: /spec/replicas}
      select: *changed
    input_schema:
      type: object
      properties:
        namespace: *namespace
        name: *name
        replicas: {type: integer, minimum: 0, description: The new number of pods.}
      required: [namespace, name, replicas]
    target: *deployment
    effect: "Set the number of pods of deployment {{ namespace }}/{{ name }} to {{ replicas }}"
    runbook: *runbook
    version: *deployment_version
    rules:
      - {when: args.replicas == 0, then: deny, message: Scaling to zero would take the service down.}
      - {then: approve}

  - name: kubernetes_restart_deployment
    description: Replaces all of a deployment's pods by its rollout strategy, as `kubectl rollout restart` does.
    connection: kubernetes
    http:
      method: PATCH
      path: *deployment_path
      content_type: *patch
      parameters:
        restarted_at: {in: body, at: /spec/template/metadata/annotations/kubectl.kubernetes.io~1restartedAt}
        author: {in: body, at: /metadata/annotations/signalbox~1last-restart-by}
      select: *changed
    input_schema:
      type: object
      properties:
        namespace: *namespace
        name: *name
        restarted_at:
          type: string
          pattern: '^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$'
          description: >-
            The time now, such as 2030-01-31T09:00:00Z. Nothing restarts if it is the same as for the last restart.
      required: [namespace, name, restarted_at]
    fixed: {author: "{{ actor.email }}"}
    target: *deployment
    effect: "Restart all pods of deployment {{ namespace }}/{{ name }}"
    runbook: *runbook
    version: {<<: *deployment_version, from: request}
    rules: &usual_rules [{then: approve}]

  - name: kubernetes_delete_pod
    description: Deletes one pod, so that its owner starts a new one. A pod with no owner does not come back.
    connection: kubernetes
    http:
      method: DELETE
      path: *pod_path
      body: json
      select: "{name: metadata.name, stops_by: metadata.deletionTimestamp}"
    input_schema: *one_object
    target: *pod
    effect: "Delete pod {{ namespace }}/{{ name }}"
    runbook: *runbook
    # A StatefulSet gives the next pod the same name.
    version: {tool: kubernetes_get_pod, arguments: *same_object, pointer: /uid, send_as: /preconditions/uid}
    rules: *usual_rules

  - name: kubernetes_update_config_map
    description: >-
      Sets or removes keys of a ConfigMap, and leaves its other keys alone. Pods that take it as environment variables
      see the change only after a restart.
    connection: kubernetes
    http:
      method: PATCH
      path: *config_path
      content_type: application/merge-patch+json
      select: "{name: metadata.name, keys: keys(data || `{}`)}"
    input_schema:
      type: object
      properties:
        namespace: *namespace
        name: *name
        data:
          type: object
          description: The new text of each key to change, or null to remove the key.
          minProperties: 1
          additionalProperties: {type: [string, "null"]}
      required: [namespace, name, data]
    target: *config
    effect: >-
      In ConfigMap {{ namespace }}/{{ name }}{% for key in data %},
      {{ "remove" if data[key] is none else "set" }} {{ key }}{% endfor %}
    runbook: *runbook
    version:
      tool: kubernetes_get_config_map
      arguments: *same_object
      select: "[uid, data]"
      pointer: /resource_version
      send_as: /metadata/resourceVersion
    rules: *usual_rules

policies:
  - name: kubernetes
    description: Keeps every write, also one that is added later, out of the cluster's own namespaces.
    match: {connections: [kubernetes], kind: write}
    rules:
      - when: has(args.namespace) && args.namespace.startsWith("kube-")
        then: deny
        message: The cluster's own namespaces cannot be changed through Signalbox.

runbooks:
  - uri: *runbook
    title: A Kubernetes deployment is failing
    description: How to find out why a deployment is unhealthy, and choose between a rollback, a restart and scaling.
    text: |
      # A Kubernetes deployment is failing

      ## Find the cause

      1. Read the deployment with `kubernetes_get_deployment`. Note its revision, its selector and its ready pods.
      2. List its pods with `kubernetes_list_pods`, and the namespace's warnings with `kubernetes_list_events`.
      3. For a pod that restarts, call `kubernetes_get_pod`, and `kubernetes_get_pod_logs` with `previous`.
      4. Call `kubernetes_list_revisions`. Did the trouble begin when the newest revision did?

      ## Choose one change

      | What you found | What to ask for |
      |---|---|
      | It began with the newest revision | A rollback |
      | The pods are healthy but overloaded | `kubernetes_scale_deployment` |
      | One pod is stuck | `kubernetes_delete_pod` |
      | A setting is wrong | `kubernetes_update_config_map`, then `kubernetes_restart_deployment` |
      | A Secret or one of its keys is missing | Nothing. Tell the service's owner |

      ## Roll back

      1. Ask whether the release changed a database schema. A rollback does not undo that, or a ConfigMap.
      2. Read the last good revision with `kubernetes_get_revision`, and remove the label `pod-template-hash`.
      3. Pass that template to `kubernetes_rollback_deployment`.
      4. Once it is approved, read the deployment until all its pods are updated and ready. A paused deployment does
         not roll out.

      If a tool such as Argo CD or Flux manages the deployment, it may undo your change. Revert the commit instead.

      ## Before you approve

      Compare the images that run now with those in the request. In a rollback, also read the template's commands,
      volumes and service account.

prompts:
  - name: kubernetes_diagnose
    title: Diagnose a deployment
    description: Finds out why a deployment is unhealthy, and proposes one change.
    arguments:
      - {name: namespace, description: The deployment's namespace., required: true}
      - {name: deployment, description: The deployment's name., required: true}
    messages:
      - runbook: *runbook
      - text: >-
          Follow this runbook for the deployment {{ deployment }} in the namespace {{ namespace }}. Tell me the likely
          cause and your evidence, and propose one change. Wait for my answer before you ask for it.

toolsets:
  - name: kubernetes
    description: Inspect deployments, pods, logs and events. Roll back, scale and restart with approval.
    tools:
      - kubernetes_delete_pod
      - kubernetes_get_config_map
      - kubernetes_get_deployment
      - kubernetes_get_pod
      - kubernetes_get_pod_logs
      - kubernetes_get_revision
      - kubernetes_get_secret
      - kubernetes_list_deployments
      - kubernetes_list_events
      - kubernetes_list_namespaces
      - kubernetes_list_pods
      - kubernetes_list_revisions
      - kubernetes_restart_deployment
      - kubernetes_rollback_deployment
      - kubernetes_scale_deployment
      - kubernetes_update_config_map
    runbooks: [*runbook]
    prompts: [kubernetes_diagnose]
