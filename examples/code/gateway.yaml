# Call script__run with the text of total.js as "code". See docs/scripts.md.
mcpServers:
  script:
    code: {}
  disk:
    files: {folders: {shared: ../files/shared}}
  notes:
    memory: {}
