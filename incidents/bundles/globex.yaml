# A second fictional company. It shares its auditor with Acme, and nothing else.
format: 1
tenant:
  slug: globex
  name: Globex
  python_tools: [incidents]
members:
  - {email: gus@globex.example, roles: [admin], groups: [operations]}
  - {email: hal@globex.example, roles: [approver], groups: [operations]}
  - {email: dee@acme.example, roles: [auditor]}
runbooks:
  - uri: runbook://checkout
    title: Globex checkout
    text: |
      # Checkout trouble at Globex

      Tell finance before you roll back: the tax tables ship with each release.
tools:
  - {name: search_incidents, python: incidents.search_incidents}
  - {name: get_incident, python: incidents.get_incident, target: "incident/{{ id }}"}
  - {name: list_deployments, python: incidents.list_deployments, target: "service/{{ service }}"}
  - name: add_note
    python: incidents.add_note
    target: "incident/{{ incident_id }}"
    effect: "Add a note to {{ incident_id }}"
    rules:
      - {then: allow}
  - name: rollback
    python: incidents.rollback
    target: "service/{{ service }}"
    effect: "Roll {{ service }} back to {{ release }}"
    runbook: runbook://checkout
    version:
      tool: list_deployments
      arguments: {service: "{{ service }}"}
      pointer: /version
      send_as: expected_version
    rules:
      - {then: approve, require_reason: true, expires: 30m}
prompts:
  - name: incident_review
    arguments:
      - {name: id, required: true}
    template: "Summarise incident {{ id }} for finance, in five sentences."
toolsets:
  - name: oncall
    groups: [operations]
    tools: [search_incidents, get_incident, list_deployments, add_note, rollback]
    runbooks: ["runbook://checkout"]
    prompts: [incident_review]
