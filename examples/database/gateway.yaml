# A database that can only be read. Make it first, or set DATABASE_URL to one of your own:
#   sqlite3 examples/database/shop.db < examples/database/shop.sql
# Then call shop__query with {"sql": "SELECT * FROM orders"}. See docs/databases.md.
mcpServers:
  shop:
    database:
      url: ${DATABASE_URL:-sqlite:shop.db}
      queries:
        my_orders:
          description: The caller's own orders, from some total up
          sql: SELECT id, item, cents FROM orders WHERE customer = ? AND cents >= ? ORDER BY id
          parameters:
            - from: subject
            - {name: least, type: integer, description: In cents}

roles:
  customer: # may use the named query, and no SQL of their own
    allow: [{servers: [shop], tools: [my_orders]}]
