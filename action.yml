name: shellguard
description: Test a shellguard policy, or run a coding agent unattended in its sandbox, and report in the job's summary
branding:
  icon: shield
  color: gray-dark

inputs:
  agent:
    description: The agent to run, such as claude or codex. It must be installed. With none, the policy's tests are run
    default: ""
  args:
    description: The agent's arguments, quoted as in a shell. Nothing in them is expanded
    default: ""
  prompt:
    description: One last argument for the agent, taken as it is
    default: ""
  policy:
    description: The agent's policy, a file or a template. For tests, policy files, one a line
    default: ""
  options:
    description: More options for `shellguard launch` or `shellguard test`, quoted as in a shell
    default: ""
  working-directory:
    description: Where to run
    default: "."
  install:
    description: false uses the shellguard that is on PATH
    default: "true"

outputs:
  report:
    description: The path of an HTML page with the agent's commands and diffs
    value: ${{ steps.shellguard.outputs.report }}

runs:
  using: composite
  steps:
    - id: shellguard
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_AGENT: ${{ inputs.agent }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_PROMPT: ${{ inputs.prompt }}
        INPUT_POLICY: ${{ inputs.policy }}
        INPUT_OPTIONS: ${{ inputs.options }}
        INPUT_INSTALL: ${{ inputs.install }}
      run: exec python3 -I "$GITHUB_ACTION_PATH/scripts/action.py"
