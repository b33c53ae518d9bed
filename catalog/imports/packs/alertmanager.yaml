format: 1
overwrite: false
tenant: {slug: __TENANT__}

connections:
  - {name: alertmanager, url: __URL__}

tools:
  - name: alertmanager_get_status
    description: Gives Alertmanager's version, when it started, and the state of its cluster.
    kind: read
    connection: alertmanager
    http:
      method: GET
      path: /api/v2/status
      # Without the configuration, which holds the receivers' addresses.
      select: "{version: versionInfo.version, started: uptime, cluster: cluster.status, peers: cluster.peers[].name}"

  - name: alertmanager_list_alerts
    description: >-
      Lists the alerts that are firing and are not silenced or inhibited, oldest first, with their labels and summary.
      Start here to see what is wrong.
    kind: read
    connection: alertmanager
    http:
      method: GET
      path: /api/v2/alerts?silenced=false&inhibited=false
      select: "sort_by(@, &startsAt)[].{labels: labels, summary: annotations.summary, since: startsAt}"
    input_schema: &filtered
      type: object
      properties:
        filter: &filter
          type: array
          items: {type: string}
          description: Label matchers that must all fit, such as `service="checkout"` or `severity=~"critical|page"`.

  - name: alertmanager_get_alert_details
    description: >-
      Gives all that is known about the alerts that match, whether or not they are muted: annotations such as the
      description and runbook link, the query that raised them, and who is notified.
    kind: read
    connection: alertmanager
    http:
      method: GET
      path: /api/v2/alerts
      select: >-
        [].{labels: labels, annotations: annotations, since: startsAt, source: generatorURL,
        receivers: receivers[].name, status: status}
    input_schema:
      type: object
      properties:
        filter: {<<: *filter, minItems: 1}
      required: [filter]

  - name: alertmanager_list_muted_alerts
    description: Lists the alerts that are firing but notify nobody, with the silences or alerts that mute them.
    kind: read
    connection: alertmanager
    http:
      method: GET
      path: /api/v2/alerts?active=false&unprocessed=false
      select: "[].{labels: labels, since: startsAt, silenced_by: status.silencedBy, inhibited_by: status.inhibitedBy}"
    input_schema: *filtered

  - name: alertmanager_list_alert_groups
    description: Counts the firing alerts in each notification group. Use it for an overview when many alerts fire.
    kind: read
    connection: alertmanager
    http:
      method: GET
      path: /api/v2/alerts/groups
      select: "[].{labels: labels, receiver: receiver.name, alerts: length(alerts)}"
    input_schema: *filtered

  - name: alertmanager_list_receivers
    description: Lists the names of the receivers, such as pagers and chat channels, that alerts can be routed to.
    kind: read
    connection: alertmanager
    http: {method: GET, path: /api/v2/receivers, select: "[].name"}

  - name: alertmanager_list_silences
    description: Lists the silences that are active or have not yet begun. Look here before you create one.
    kind: read
    connection: alertmanager
    http:
      method: GET
      path: /api/v2/silences
      select: >-
        [?status.state != 'expired'].{id: id, state: status.state, matchers: matchers, endsAt: endsAt,
        createdBy: createdBy, comment: comment}
    input_schema: *filtered

  - name: alertmanager_get_silence
    description: Gives one silence, even if it has expired. Read it before you update or expire it.
    kind: read
    connection: alertmanager
    http:
      method: GET
      path: /api/v2/silence/{id}
      select: >-
        {id: id, state: status.state, matchers: matchers, startsAt: startsAt, endsAt: endsAt, createdBy: createdBy,
        comment: comment}
    input_schema: &one_silence
      type: object
      properties:
        id: &id {type: string, pattern: "^[0-9a-f-]{36}$", description: The silence's id.}
      required: [id]
    target: &silence "alertmanager/silence/{{ id }}"

  - name: alertmanager_create_silence
    description: >-
      Stops notifications for the alerts that match, for up to 7 days. It fixes nothing. Match the alert's name and its
      service, and keep the period short.
    connection: alertmanager
    http: {method: POST, path: /api/v2/silences, select: "{id: silenceID}"}
    input_schema:
      type: object
      properties: &silence_properties
        matchers:
          type: array
          description: An alert is silenced if all of these fit. At least one must be an exact match.
          minItems: 1
          maxItems: 20
          items:
            type: object
            properties:
              name: {type: string, pattern: "^[A-Za-z_][A-Za-z0-9_.]*$", description: A label's name.}
              # A quote in a value would read as its end in the effect.
              value:
                type: string
                maxLength: 200
                pattern: '^[^"]*$'
                description: With no double quote. In a regular expression, write one as \x22.
              isRegex: {type: boolean, description: Whether `value` is a regular expression.}
              isEqual: {type: boolean, description: False to match the alerts that do not have this value.}
            required: [name, value, isRegex]
            additionalProperties: false
        startsAt: &time
          type: string
          pattern: '^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$'
          description: When it begins, such as 2030-01-31T09:00:00Z. For at once, give the current time.
        endsAt: {<<: *time, description: "When it ends, at most 7 days after `startsAt`."}
        comment: {type: string, minLength: 1, maxLength: 1000, description: "Why, for whoever finds the silence."}
      required: [matchers, startsAt, endsAt, comment]
    fixed: &author {createdBy: "{{ actor.email }}"}
    target: >-
      alertmanager/silence{% for m in matchers if m.name == 'alertname' and not m.isRegex and m.isEqual != false
      %}/{{ m.value }}{% endfor %}
    effect: >-
      Silence alerts with{% for m in matchers %} {{ m.name }}{% if m.isEqual == false %}{{ "!~" if m.isRegex else "!="
      }}{% else %}{{ "=~" if m.isRegex else "=" }}{% endif %}"{{ m.value }}"{% endfor %} from {{ startsAt }} until
      {{ endsAt }}
    runbook: &runbook runbook://alertmanager/firing-alert
    preview: {tool: alertmanager_list_alerts}
    rules: [{then: approve}]

  - name: alertmanager_update_silence
    description: >-
      Extends, shortens or rewords a silence. Give every field, with `startsAt` as you read it. If the matchers or the
      start change, Alertmanager expires the silence and returns the id of a new one.
    connection: alertmanager
    http: {method: POST, path: /api/v2/silences, select: "{id: silenceID}"}
    input_schema:
      type: object
      properties: {<<: *silence_properties, id: *id}
      required: [id, matchers, startsAt, endsAt, comment]
    fixed: *author
    target: *silence
    effect: >-
      Change silence {{ id }} to cover alerts with{% for m in matchers %} {{ m.name }}{% if m.isEqual == false %}{{ "!~"
      if m.isRegex else "!=" }}{% else %}{{ "=~" if m.isRegex else "=" }}{% endif %}"{{ m.value }}"{% endfor %} from
      {{ startsAt }} until {{ endsAt }}
    runbook: *runbook
    version: &version {tool: alertmanager_get_silence, arguments: {id: "{{ id }}"}}
    rules: [{then: approve}]

  - name: alertmanager_expire_silence
    description: Ends a silence now. Alerts that it muted and that still fire will notify people again.
    connection: alertmanager
    http: {method: DELETE, path: "/api/v2/silence/{id}"}
    input_schema: *one_silence
    target: *silence
    effect: "End silence {{ id }} now, so that its alerts notify people again"
    runbook: *runbook
    version: *version
    preview: {tool: alertmanager_list_muted_alerts}
    rules: [{then: approve}]

policies:
  - name: alertmanager
    description: Keeps silences narrow and short.
    match: {tools: [alertmanager_create_silence, alertmanager_update_silence]}
    rules:
      - when: '!args.matchers.exists(m, !m.isRegex && m.value != "" && (!has(m.isEqual) || m.isEqual))'
        then: deny
        message: A silence with no exact match on a label could hide every alert.
      - when: timestamp(args.endsAt) - timestamp(args.startsAt) > duration("168h")
        then: deny
        message: A silence can end at most 7 days after its `startsAt`, even if that is in the past.

runbooks:
  - uri: *runbook
    title: An alert is firing
    description: How to triage an alert, and when and how to silence it.
    text: |
      # An alert is firing

      ## Triage

      1. Call `alertmanager_list_alerts`. If there are many, get an overview from `alertmanager_list_alert_groups`.
      2. Start with the oldest of the most severe alerts, because later ones are often its symptoms.
      3. Call `alertmanager_get_alert_details`. If the alert names its own runbook, follow that one too.
      4. Call `alertmanager_list_muted_alerts`, since a silence may be hiding the cause.
      5. Use labels such as `namespace` and `service` to find what is failing, and look at what last changed there.

      ## Silence

      Silence an alert only when someone is working on it, or during planned work.

      1. Call `alertmanager_list_silences`. Extend a silence that fits with `alertmanager_update_silence`.
      2. Otherwise call `alertmanager_create_silence`. Match `alertname` and the label that names the service.
      3. Choose the shortest period that covers the work, and say in the comment who is doing what.
      4. When the cause is fixed, call `alertmanager_expire_silence`, so that a relapse is noticed.

      ## Before you approve

      Check that the matchers cover only the service in question, and that the silence ends while someone is still
      watching it.

prompts:
  - name: alertmanager_triage
    title: Triage alerts
    description: Summarises what is firing, and says what to look at first.
    arguments:
      - {name: service, description: Only the alerts about this service.}
    messages:
      - runbook: *runbook
      - text: >-
          Follow this runbook to triage the alerts{% if service %} about {{ service }}{% endif %}. Tell me what is
          firing, since when, and what to look at first. Ask me before you silence anything.

toolsets:
  - name: alertmanager
    description: See what is firing and what is muted. Create, extend and end silences with approval.
    tools:
      - alertmanager_create_silence
      - alertmanager_expire_silence
      - alertmanager_get_alert_details
      - alertmanager_get_silence
      - alertmanager_get_status
      - alertmanager_list_alert_groups
      - alertmanager_list_alerts
      - alertmanager_list_muted_alerts
      - alertmanager_list_receivers
      - alertmanager_list_silences
      - alertmanager_update_silence
    runbooks: [*runbook]
    prompts: [alertmanager_triage]
