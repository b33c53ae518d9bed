format: 1
tenant: {slug: SLUG, name: Conformance, python_tools: [fixtures]}
members:
  - {email: ben@SLUG.example}
tools:
  - {name: test_simple_text, python: fixtures.test_simple_text}
  - {name: test_image_content, python: fixtures.test_image_content}
  - {name: test_audio_content, python: fixtures.test_audio_content}
  - {name: test_embedded_resource, python: fixtures.test_embedded_resource}
  - {name: test_multiple_content_types, python: fixtures.test_multiple_content_types}
  - {name: test_tool_with_logging, python: fixtures.test_tool_with_logging, relay: [logging]}
  - {name: test_logging_tool, python: fixtures.test_tool_with_logging, relay: [logging]}
  - {name: test_tool_with_progress, python: fixtures.test_tool_with_progress}
  - {name: test_error_handling, python: fixtures.test_error_handling}
  - {name: test_sampling, python: fixtures.test_sampling, relay: [sampling]}
  - {name: test_missing_capability, python: fixtures.test_sampling, relay: [sampling]}
  - {name: test_elicitation, python: fixtures.test_elicitation}
  - {name: test_elicitation_sep1034_defaults, python: fixtures.test_elicitation_sep1034_defaults}
  - {name: test_elicitation_sep1330_enums, python: fixtures.test_elicitation_sep1330_enums}
  - {name: test_streaming_elicitation, python: fixtures.test_input_required_result_elicitation}
  - {name: test_input_required_result_elicitation, python: fixtures.test_input_required_result_elicitation}
  - {name: test_input_required_result_sampling, python: fixtures.test_sampling, relay: [sampling]}
  - {name: test_input_required_result_list_roots, python: fixtures.test_input_required_result_list_roots, relay: [roots]}
  - {name: test_input_required_result_request_state, python: fixtures.test_input_required_result_request_state}
  - {name: test_input_required_result_tampered_state, python: fixtures.test_input_required_result_request_state}
  - {name: test_input_required_result_multi_round, python: fixtures.test_input_required_result_multi_round}
  - name: test_input_required_result_multiple_inputs
    python: fixtures.test_input_required_result_multiple_inputs
    relay: [roots, sampling]
  - name: test_input_required_result_capabilities
    python: fixtures.test_input_required_result_capabilities
    relay: [roots, sampling]
  - {name: test_trigger_tool_change, python: fixtures.test_trigger_tool_change}
  - {name: test_trigger_prompt_change, python: fixtures.test_trigger_prompt_change}
  - {name: test_custom_header, python: fixtures.test_custom_header}
  - {name: json_schema_2020_12_tool, python: fixtures.json_schema_2020_12_tool}
  - {name: greet, python: fixtures.greet}
  - {name: slow_compute, python: fixtures.slow_compute, long_running: true}
  - {name: failing_job, python: fixtures.failing_job, long_running: true, requires_task: true}
  - {name: protocol_error_job, python: fixtures.protocol_error_job, long_running: true}
  - {name: confirm_delete, python: fixtures.confirm_delete, long_running: true}
  - {name: multi_input, python: fixtures.multi_input, long_running: true}
  - name: test_tool_with_task
    python: fixtures.greet
    long_running: true
    requires_task: true
    ask: {user_name: {message: "What is your name?", arguments: [name]}}
runbooks:
  - uri: test://static-text
    description: Text.
    mime_type: text/plain
    text: This is the content of the static text resource.
  - uri: test://static-binary
    description: One pixel.
    mime_type: image/png
    base64: true
    text: iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==
  - uri: test://template/{id}/data
    description: A template.
    mime_type: application/json
    suggest: {id: ["123", "456"]}
    text: '{"id":"{{ id }}","templateTest":true,"data":"Data for ID: {{ id }}"}'
  - {uri: "test://watched-resource", description: To subscribe to., text: Watched.}
  - uri: test://example-resource
    description: To embed.
    mime_type: text/plain
    text: Embedded resource content for testing.
prompts:
  - {name: test_simple_prompt, description: Plain., template: This is a simple prompt for testing.}
  - name: test_prompt_with_arguments
    description: With arguments.
    arguments: [{name: arg1, required: true}, {name: arg2, required: true}]
    suggest: {arg1: [paris, park, party, rome]}
    template: "Prompt with arguments: arg1='{{ arg1 }}', arg2='{{ arg2 }}'"
  - name: test_prompt_with_embedded_resource
    description: With a runbook.
    arguments: [{name: resourceUri, required: true}]
    messages: [{runbook: "{{ resourceUri }}"}, {text: Please process the embedded resource above.}]
  - name: test_prompt_with_image
    description: With an image.
    messages: [{runbook: "test://static-binary"}, {text: Please analyze the image above.}]
  - name: test_input_required_result_prompt
    description: Asks first.
    arguments: [{name: context, required: true}]
    ask: {user_context: {message: "What context should the prompt use?", arguments: [context]}}
    template: "Use this context: {{ context }}"
