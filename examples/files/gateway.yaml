# One folder that all can read, and one for each user to write in.
# Call disk__read with {"path": "shared/prices.csv"}. See docs/connectors.md.
mcpServers:
  disk:
    files:
      folders:
        shared: shared
        mine: ${userDir}/files
      writable: [mine]
