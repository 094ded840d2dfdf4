# Call notes__save with {"name": "tea", "text": "green"}, and then notes__read. See docs/connectors.md.
mcpServers:
  notes: # each user's, for good
    memory: {}
  scratch: # each session's, until it ends
    memory: {maxBytes: 64KiB}
    isolation: session
