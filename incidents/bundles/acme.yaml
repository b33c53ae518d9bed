# A fictional company, for the demo.
format: 1
tenant:
  slug: acme
  name: Acme
  python_tools: [incidents]
members:
  - {email: ana@acme.example, roles: [admin]}
  - {email: ben@acme.example, groups: [sre]}
  - {email: cho@acme.example, roles: [approver], groups: [sre]}
  - {email: dee@acme.example, roles: [auditor]}
runbooks:
  - uri: runbook://checkout
    title: Checkout
    description: What to do when checkout fails.
    text: |
      # When checkout fails

      1. Find the open incident and read its notes.
      2. List the deployments of `checkout`. Did the errors start soon after one?
      3. Add a note that says what you found.
      4. If a release is the likely cause, ask to roll back to the one before it.

      ## Before you approve a rollback

      - The incident must have started **after** the current release went out.
      - Do not roll back across a database migration.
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
      - {then: approve, approvers: sre, expires: 1h}
prompts:
  - name: incident_review
    description: Draft a blameless review of an incident.
    arguments:
      - {name: id, description: The incident's id, required: true}
    template: |
      Review incident {{ id }}. Read it and its service's deployments, then write a timeline,
      the likely cause, what fixed it, and what would have caught it sooner. Blame no one.
toolsets:
  - name: incidents
    description: Anyone may look.
    groups: [everyone]
    tools: [search_incidents, get_incident, list_deployments]
    runbooks: ["runbook://checkout"]
    prompts: [incident_review]
  - name: oncall
    description: Those on call may act.
    groups: [sre]
    tools: [search_incidents, get_incident, list_deployments, add_note, rollback]
    runbooks: ["runbook://checkout"]
    prompts: [incident_review]
