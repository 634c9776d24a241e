# Copy this to .github/workflows, and put this repository and a commit of it in place of OWNER/shellguard@COMMIT.
name: shellguard
on:
  pull_request:
  workflow_dispatch:
    inputs:
      task:
        description: What the agent is to do
        required: true
permissions:
  contents: read
jobs:
  policy:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: OWNER/shellguard@COMMIT
  agent:
    if: github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false  # or the agent can read the job's token
      - run: npm install --global @anthropic-ai/claude-code
      - id: agent
        uses: OWNER/shellguard@COMMIT
        with:
          agent: claude
          args: -p
          prompt: ${{ inputs.task }}
          policy: .shellguard.yaml
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - if: always() && steps.agent.outputs.report
        uses: actions/upload-artifact@v4
        with:
          name: shellguard-report
          path: ${{ steps.agent.outputs.report }}
