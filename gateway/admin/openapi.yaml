openapi: 3.0.3
info:
  title: MCP Gateway admin API
  version: "1"
  description: |
    Send a token or an API key as `Authorization: Bearer`. Each operation says which permission it needs, and
    each request has an audit record. Requests from another site's page are refused. Times are RFC 3339, in UTC.
servers:
  - url: /admin/api
security:
  - bearer: []
  - console: []

paths:
  /me:
    get:
      operationId: getMe
      summary: The caller, with their groups, roles and permissions
      responses:
        "200": {description: The caller, content: {application/json: {schema: {$ref: "#/components/schemas/Me"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /session:
    post:
      operationId: signIn
      summary: Exchange the Authorization header for the console's cookie, for up to 12 hours
      responses:
        "200": {description: The caller, content: {application/json: {schema: {$ref: "#/components/schemas/Me"}}}}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: signOut
      summary: End the cookie
      responses:
        "200": {description: Done, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Failure"}
  /catalog:
    get:
      operationId: getCatalog
      summary: What the caller may use, or what a role may
      parameters:
        - {name: role, in: query, schema: {type: string}, description: Needs readRecords or administer. Conditions on claims are left open}
        - $ref: "#/components/parameters/inProfile"
      responses:
        "200":
          description: The catalog
          content:
            application/json:
              schema:
                type: object
                required: [items, roles, profiles]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Item"}}
                  roles: {type: array, items: {type: string}, description: "All that there are, with readRecords or administer"}
                  profiles: {type: array, items: {type: string}, description: Likewise}
        default: {$ref: "#/components/responses/Failure"}
  /tools/call:
    post:
      operationId: callTool
      summary: Call a tool with the caller's own roles, as a client that can be asked nothing
      parameters:
        - $ref: "#/components/parameters/inProfile"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: {type: string}
                arguments: {type: object}
      responses:
        "200":
          description: What a client would get, as its result or as its error
          content:
            application/json:
              schema:
                type: object
                required: [durationMs]
                properties:
                  result: {type: object, description: A result of tools/call}
                  error: {type: string}
                  durationMs: {type: number}
        default: {$ref: "#/components/responses/Failure"}
  /status:
    get:
      operationId: getStatus
      summary: The replicas, and the servers as the one that answers has them (administer)
      responses:
        "200":
          description: The status
          content:
            application/json:
              schema:
                type: object
                required: [replica, replicas, servers, warnings]
                properties:
                  replica: {type: string}
                  replicas: {type: array, items: {$ref: "#/components/schemas/Replica"}}
                  servers: {type: array, items: {$ref: "#/components/schemas/Server"}}
                  warnings: {type: array, items: {type: string}}
        default: {$ref: "#/components/responses/Failure"}

  /audit:
    parameters: &filter
      - {name: subject, in: query, schema: {type: string}}
      - {name: email, in: query, schema: {type: string}, description: In any case}
      - {name: server, in: query, schema: {type: string}, description: Its key under mcpServers}
      - {name: name, in: query, schema: {type: string}, description: "The server's own name for a tool, prompt or resource"}
      - {name: method, in: query, schema: {type: string}}
      - {name: outcome, in: query, schema: {type: string}, description: "One or several with commas. refused stands for denied, unauthenticated and limited, and failed for tool_error, error, timeout and unknown"}
      - {name: session, in: query, schema: {type: string}, description: The digest that records have}
      - {name: client, in: query, schema: {type: string}, description: With or without its version}
      - {name: address, in: query, schema: {type: string}}
      - {name: traceId, in: query, schema: {type: string}}
      - {name: callId, in: query, schema: {type: string}}
      - {name: profile, in: query, schema: {type: string}}
      - {name: q, in: query, schema: {type: string}, description: "Text in the arguments, in any case. Needs readPayloads"}
      - {name: since, in: query, schema: {type: string}, description: "Included. A time, a date in UTC, or how long ago, as in 2h or 7d"}
      - {name: until, in: query, schema: {type: string}, description: Not included}
      - {name: routine, in: query, schema: {type: string, enum: [show, hide], default: show}, description: "Handshakes, lists and looks at this API that went well"}
    get:
      operationId: queryAudit
      summary: A page of records (readRecords)
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: cursor, in: query, schema: {type: string}, description: "The nextCursor of the page before, with the same filter"}
        - {name: order, in: query, schema: {type: string, enum: [newest, oldest], default: newest}}
      responses:
        "200":
          description: The page. It can be short or empty and still have a nextCursor
          content:
            application/json:
              schema:
                type: object
                required: [records, nextCursor]
                properties:
                  records: {type: array, items: {$ref: "#/components/schemas/Record"}}
                  nextCursor: {type: string, description: Empty once there can be no more}
                  searchedTo: {type: string, format: date-time, description: Set if a search has used up its 10 s}
        default: {$ref: "#/components/responses/Failure"}
  /audit/{id}:
    get:
      operationId: getRecord
      summary: One record (readRecords)
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200": {description: The record, content: {application/json: {schema: {$ref: "#/components/schemas/Record"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /audit/counts:
    parameters: *filter
    get:
      operationId: countAudit
      summary: How many records have ended in which way, over time; by default the last day (readRecords)
      parameters:
        - {name: step, in: query, schema: {type: string}, description: "Whole minutes, as in 5m, 1h or 1d. By default about 100 steps"}
      responses:
        "200":
          description: The counts. since and until are widened to whole minutes
          content:
            application/json:
              schema:
                type: object
                required: [stepSeconds, steps, total]
                properties:
                  stepSeconds: {type: integer}
                  steps: {type: array, items: {$ref: "#/components/schemas/Count"}}
                  total: {$ref: "#/components/schemas/Count"}
                  searchedTo: {type: string, format: date-time, description: Set if there was no time to count the records before it}
        default: {$ref: "#/components/responses/Failure"}
  /audit/export:
    parameters: *filter
    get:
      operationId: exportAudit
      summary: All records that match, as a file (readRecords)
      parameters:
        - {name: format, in: query, schema: {type: string, enum: [jsonl, csv], default: jsonl}}
        - {name: order, in: query, schema: {type: string, enum: [newest, oldest], default: oldest}}
        - {name: limit, in: query, schema: {type: integer, minimum: 0, default: 0}, description: 0 for all}
        - {name: id, in: query, schema: {type: string}}
      responses:
        "200":
          description: The records. After 15 s without a match there is an empty line. If the export fails, the connection is broken off
          content:
            application/x-ndjson: {schema: {type: string}}
            text/csv: {schema: {type: string}}
        default: {$ref: "#/components/responses/Failure"}
  /audit/tail:
    parameters: *filter
    get:
      operationId: tailAudit
      summary: Each record as it ends; since and until are refused (readRecords)
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 0, maximum: 1000, default: 0}, description: "How many of the latest to start with, oldest first"}
      responses:
        "200":
          description: 'A record on each line, with empty lines to keep it alive. A last line {"error": TEXT} says why it ends'
          content: {application/x-ndjson: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Failure"}
  /audit/top:
    parameters: *filter
    get:
      operationId: getUsage
      summary: Calls by user and by tool, the most first, with the tools that nobody has called (readRecords)
      responses:
        "200":
          description: 'The usage. With Accept: application/x-ndjson, lines {"progress": 0.4} and last {"result": …} or {"error": TEXT}'
          content:
            application/x-ndjson: {schema: {type: string}}
            application/json:
              schema:
                type: object
                required: [users, tools]
                properties:
                  users:
                    type: array
                    items:
                      allOf:
                        - $ref: "#/components/schemas/Use"
                        - properties: {issuer: {type: string}, subject: {type: string}, email: {type: string}, tools: {type: integer}}
                  tools:
                    type: array
                    description: The one with no server stands for all names that led to none
                    items:
                      allOf:
                        - $ref: "#/components/schemas/Use"
                        - properties: {server: {type: string}, name: {type: string}, users: {type: integer}}
        default: {$ref: "#/components/responses/Failure"}
  /audit/verify:
    post:
      operationId: verifyAudit
      summary: Check the whole log (readRecords)
      requestBody:
        description: Any text with checkpoints, such as the gateway's log, of up to 64 MiB
        content: {text/plain: {schema: {type: string}}}
      responses:
        "200":
          description: What was found. It reports progress as /audit/top does
          content:
            application/x-ndjson: {schema: {type: string}}
            application/json:
              schema:
                type: object
                required: [faults, records, entries, journals, open, keys, checkpoints, unsignedCheckpoints]
                properties:
                  faults:
                    type: array
                    description: The first of each journal, the earliest first. Empty if the log is intact
                    items:
                      type: object
                      properties: {entry: {type: string}, time: {type: string, format: date-time}, message: {type: string}}
                  records: {type: integer}
                  entries: {type: integer}
                  journals: {type: integer}
                  open: {type: integer, description: Journals with no last entry}
                  removedEntries: {type: integer}
                  horizon: {type: string, format: date-time, description: Retention has removed the records before it}
                  keys: {type: object, additionalProperties: {type: string, format: date-time}, description: The last entry that each key has signed}
                  checkpoints: {type: integer}
                  unsignedCheckpoints: {type: integer}
                  covered: {type: object, additionalProperties: {type: string, format: date-time}, description: "For each replica that has any, its latest checkpoint"}
        default: {$ref: "#/components/responses/Failure"}

  /sessions:
    get:
      operationId: listSessions
      summary: The 500 most recently used sessions that a running replica has served (administer)
      parameters:
        - {name: user, in: query, schema: {type: string}, description: A subject or an email address}
      responses:
        "200":
          description: The sessions. Clients of revision 2026-07-28 have none
          content:
            application/json:
              schema:
                type: object
                required: [sessions, more]
                properties:
                  sessions: {type: array, items: {$ref: "#/components/schemas/Session"}}
                  more: {type: boolean}
        default: {$ref: "#/components/responses/Failure"}
  /sessions/{id}:
    delete:
      operationId: endSession
      summary: End a session, with its streams and running calls; its client can start another (administer)
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200": {description: The session, content: {application/json: {schema: {$ref: "#/components/schemas/Session"}}}}
        default: {$ref: "#/components/responses/Failure"}

  /connections:
    get:
      operationId: listConnections
      summary: The caller's accounts at servers, connected or not, and with administer the shared ones
      parameters:
        - {name: all, in: query, schema: {type: boolean}, description: Everyone's (administer)}
        - {name: server, in: query, schema: {type: string}, description: "From a connect link, for the audit record"}
        - {name: user, in: query, schema: {type: string}, description: From a connect link. It must be the caller's}
      responses:
        "200":
          description: The connections
          content:
            application/json:
              schema:
                type: object
                required: [connections]
                properties:
                  connections: {type: array, items: {$ref: "#/components/schemas/Connection"}}
        default: {$ref: "#/components/responses/Failure"}
  /connections/begin:
    post:
      operationId: beginConnection
      summary: Get the URL at which to authorize the gateway at a server with OAuth. A shared account needs administer
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [server]
              properties:
                server: {type: string}
                user: {type: string, description: From a connect link. It must be the caller's}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Connected"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /connections/finish:
    post:
      operationId: finishConnection
      summary: Finish what the same user has begun within 30 minutes
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [server, response]
              properties:
                server: {type: string, description: The name in the redirect URI}
                response: {type: string, description: The query with which the browser has come back to it}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Connected"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /connections/token:
    post:
      operationId: enterToken
      summary: Store the caller's personal token for a server
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [server, token]
              properties:
                server: {type: string}
                token: {type: string}
                user: {type: string, description: From a connect link. It must be the caller's}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Connected"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /connections/remove:
    post:
      operationId: removeConnection
      summary: Remove the caller's connection, or with administer a shared one or another user's
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [server]
              properties:
                server: {type: string}
                shared: {type: boolean}
                issuer: {type: string}
                subject: {type: string}
      responses:
        "200": {description: Done, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Failure"}
  /logins:
    get:
      operationId: listLogins
      summary: The clients and browsers that the caller has signed in with, the most recently renewed first
      parameters:
        - {name: all, in: query, schema: {type: boolean}, description: Everyone's (administer)}
      responses:
        "200":
          description: The logins
          content:
            application/json:
              schema:
                type: object
                required: [logins]
                properties:
                  logins: {type: array, items: {$ref: "#/components/schemas/Login"}}
        default: {$ref: "#/components/responses/Failure"}
  /logins/{id}:
    delete:
      operationId: endLogin
      summary: Revoke a sign-in of the caller's, or with administer anyone's
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200": {description: The sign-in, content: {application/json: {schema: {$ref: "#/components/schemas/Login"}}}}
        default: {$ref: "#/components/responses/Failure"}

  /keys:
    get:
      operationId: listKeys
      summary: Every API key, oldest first (administer)
      responses:
        "200":
          description: The keys, without their texts
          content:
            application/json:
              schema:
                type: object
                required: [keys]
                properties:
                  keys: {type: array, items: {$ref: "#/components/schemas/Key"}}
        default: {$ref: "#/components/responses/Failure"}
    post:
      operationId: createKey
      summary: Make a key (the role admin)
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [subject]
              properties:
                subject: {type: string}
                email: {type: string}
                roles: {type: array, items: {type: string}}
                groups: {type: array, items: {type: string}}
                note: {type: string}
                ttl: {type: string, default: 90d}
      responses:
        "200":
          description: The key, whose text is shown only here
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Key"
                  - {required: [key], properties: {key: {type: string}, warning: {type: string}}}
        default: {$ref: "#/components/responses/Failure"}
  /keys/{id}/revoke:
    post:
      operationId: revokeKey
      summary: End a key for good, with its streams and running calls (administer)
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200": {description: The key, content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}}
        default: {$ref: "#/components/responses/Failure"}

  /blocks:
    get:
      operationId: listBlocks
      summary: The blocks that hold, oldest first (administer)
      responses:
        "200":
          description: The blocks
          content:
            application/json:
              schema:
                type: object
                required: [blocks]
                properties:
                  blocks: {type: array, items: {$ref: "#/components/schemas/Block"}}
        default: {$ref: "#/components/responses/Failure"}
    post:
      operationId: addBlock
      summary: Stop a server, a tool, a user or a token, whatever roles allow (administer)
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [kind, what, reason]
              properties:
                kind: {type: string, enum: [server, tool, user, token]}
                what: {type: string, description: "A server's key; a tool as clients see it, or SERVER/NAME; a subject or an email address; a token, a key or its credentialId"}
                issuer: {type: string, description: For a user of this issuer alone}
                reason: {type: string}
                for: {type: string, description: "As in 2h or 7d. Without it, until it is lifted"}
      responses:
        "200":
          description: The block, and why it may not be what was meant
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Block"
                  - properties: {warning: {type: string}}
        default: {$ref: "#/components/responses/Failure"}
  /blocks/remove:
    post:
      operationId: removeBlock
      summary: Lift a block, named as the list has it (administer)
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Blocked"
                - properties: {reason: {type: string}}
      responses:
        "200": {description: What was blocked, content: {application/json: {schema: {$ref: "#/components/schemas/Blocked"}}}}
        default: {$ref: "#/components/responses/Failure"}

  /changes:
    get:
      operationId: listChanges
      summary: The tools of pinned servers that are withheld, and the latest 50 changes on any server (administer)
      responses:
        "200":
          description: The changes
          content:
            application/json:
              schema:
                type: object
                required: [withheld, recent]
                properties:
                  withheld:
                    type: array
                    items:
                      type: object
                      required: [server, digest, tools]
                      properties:
                        server: {type: string}
                        digest: {type: string, description: Stands for all of the server's}
                        tools: {type: array, items: {$ref: "#/components/schemas/Change"}}
                  recent: {type: array, items: {$ref: "#/components/schemas/Change"}}
        default: {$ref: "#/components/responses/Failure"}
  /changes/accept:
    post:
      operationId: acceptChanges
      summary: Accept withheld tools; 409 if they are no longer as the digest has them (administer)
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [server, digest]
              properties:
                server: {type: string}
                tools: {type: array, items: {type: string}, description: "One tool, with its own digest. Without it all, with the server's"}
                digest: {type: string}
      responses:
        "200":
          description: The definitions that are accepted
          content:
            application/json:
              schema:
                type: object
                required: [accepted]
                properties:
                  accepted: {type: array, items: {type: object, properties: {tool: {type: string}, digest: {type: string}}}}
        default: {$ref: "#/components/responses/Failure"}

  /approvals:
    get:
      operationId: listApprovals
      summary: The open approvals that the caller may decide, and their own. With administer the others too, without arguments
      responses:
        "200":
          description: The approvals, oldest first
          content:
            application/json:
              schema:
                type: object
                required: [approvals]
                properties:
                  approvals: {type: array, items: {$ref: "#/components/schemas/Approval"}}
        default: {$ref: "#/components/responses/Failure"}
  /approvals/{id}:
    get:
      operationId: getApproval
      summary: One of that list
      parameters:
        - $ref: "#/components/parameters/id"
      responses: &approval
        "200": {description: The approval, content: {application/json: {schema: {$ref: "#/components/schemas/Approval"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /approvals/{id}/approve:
    post:
      operationId: approve
      summary: Let someone else's call run, once (a role with an approve rule for it)
      parameters:
        - $ref: "#/components/parameters/id"
      requestBody: &decision
        content: {application/json: {schema: {type: object, properties: {comment: {type: string, maxLength: 2000}}}}}
      responses: *approval
  /approvals/{id}/deny:
    post:
      operationId: deny
      summary: Refuse it; the caller is shown the comment
      parameters:
        - $ref: "#/components/parameters/id"
      requestBody: *decision
      responses: *approval

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    console: {type: apiKey, in: cookie, name: mcp_gateway_console}
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}}
    inProfile: {name: profile, in: query, schema: {type: string}, description: As at /mcp/PROFILE}
  responses:
    Failure:
      description: 400 bad input, 401 no valid credential, 403 not permitted, 404 not there, 409 changed meanwhile, 429 too many at once, 503 a store is out of reach
      content: {application/json: {schema: {type: object, required: [error], properties: {error: {type: string}, signIn: {type: string, description: Where a browser signs in}}}}}
  schemas:
    Outcome:
      type: string
      enum: [ok, running, input_required, tool_error, error, denied, unauthenticated, limited, cancelled, timeout, unknown]
    Record:
      type: object
      required: [id, time, callId, subject, issuer, email, roles, credentialId, client, protocol, address, session, profile, method, server, name, arguments, traceId, replica, outcome, reason, durationMs, chain]
      properties:
        id: {type: string}
        time: {type: string, format: date-time}
        callId: {type: string}
        subject: {type: string}
        issuer: {type: string}
        email: {type: string}
        roles: {type: array, items: {type: string}}
        credentialId: {type: string}
        client: {type: string}
        protocol: {type: string}
        address: {type: string}
        session: {type: string}
        profile: {type: string}
        method: {type: string}
        server: {type: string}
        name: {type: string}
        arguments: {nullable: true, description: Any JSON. Its numbers may have more digits than a double}
        argumentsCut: {type: boolean}
        traceId: {type: string}
        replica: {type: string}
        routine: {type: boolean}
        outcome: {$ref: "#/components/schemas/Outcome"}
        reason: {type: string}
        durationMs: {type: number}
        errorCode: {type: integer}
        relayed: {type: boolean, description: The reason has a server's own words}
        resultBytes: {type: integer}
        resultDigest: {type: string}
        result: {description: "With audit.payloads: full"}
        resultCut: {type: boolean}
        count: {type: integer, description: How many refusals a summary stands for}
        payloadsWithheld: {type: boolean, description: The caller lacks readPayloads}
        unreadable: {type: boolean, description: "It is lost or damaged, and this has only its id and its time"}
        chain:
          type: object
          properties: {v: {type: integer}, seq: {type: integer}, key: {type: string}, mac: {type: string}}
    Count:
      type: object
      required: [time, outcomes, calls]
      properties:
        time: {type: string, format: date-time, description: When the step starts}
        outcomes: {type: object, additionalProperties: {type: integer}}
        calls: {type: integer, description: "Calls of a server that ran. The durations are theirs, estimated from ranges"}
        p50Ms: {type: number}
        p95Ms: {type: number}
        p99Ms: {type: number}
    Use:
      type: object
      required: [calls, failed, refused]
      properties:
        calls: {type: integer}
        failed: {type: integer}
        refused: {type: integer}
        last: {type: string, format: date-time}
    Me:
      type: object
      required: [issuer, subject, email, credentialId, groups, roles, permissions, approver, endpoint, profiles, provider, connects, version]
      properties:
        issuer: {type: string}
        subject: {type: string}
        email: {type: string}
        credentialId: {type: string}
        expires: {type: string, format: date-time}
        groups: {type: array, items: {type: string}}
        roles: {type: array, items: {type: string}}
        permissions: {type: array, items: {type: string, enum: [readRecords, readPayloads, administer, readMetrics]}}
        approver: {type: boolean}
        remark: {type: string, description: Why they may have fewer roles than they expect}
        endpoint: {type: string, description: The URL for clients}
        profiles: {type: array, items: {type: string}, description: Those in which they have anything}
        provider: {type: boolean, description: The gateway trusts an identity provider}
        signIn: {type: string, description: "Where a browser signs in, if the gateway signs users in"}
        connects: {type: boolean, description: Some server takes an account that is connected here}
        version: {type: string}
    Connection:
      type: object
      required: [server, shared, state]
      properties:
        server: {type: string}
        type: {type: string, enum: [oauth, token]}
        shared: {type: boolean}
        help: {type: string}
        state: {type: string, enum: [none, connected, lapsed, refused, unused], description: "refused: the server has answered its token with 401. unused: the server is gone, or has another origin or type"}
        issuer: {type: string}
        subject: {type: string}
        by: {type: string}
        connected: {type: string, format: date-time}
        scopes: {type: array, items: {type: string}, description: That were asked for}
        wanted: {type: array, items: {type: string}, description: That the server has asked for since}
        redirectUri: {type: string, description: With administer}
    Connected:
      type: object
      required: [server]
      properties:
        server: {type: string}
        url: {type: string, description: Where the browser goes on}
        problem: {type: string, description: "Why the server lists nothing to the account, which is stored all the same"}
    Login:
      type: object
      required: [id, issuer, subject, created, renewed]
      properties:
        id: {type: string, description: The credentialId of its audit records}
        issuer: {type: string}
        subject: {type: string}
        email: {type: string}
        client: {type: string, description: Its name. The console has none}
        redirectUri: {type: string}
        profile: {type: string}
        created: {type: string, format: date-time}
        renewed: {type: string, format: date-time}
    Item:
      type: object
      required: [kind, name, server, ownName, definition]
      properties:
        kind: {type: string, enum: [tool, prompt, resource, template]}
        name: {type: string, description: What clients call it}
        server: {type: string}
        ownName: {type: string}
        definition: {type: object, description: As a list has it}
        approval: {type: string, enum: [user, approver]}
        conditional: {type: boolean, description: A condition can still have a call refused or held}
        rule: {type: string, description: "The one that allows it, with readRecords or administer"}
    ServerState:
      type: object
      required: [key, state, protocol, problem]
      properties:
        key: {type: string}
        state: {type: string, enum: [starting, ready, down, disabled]}
        protocol: {type: string}
        problem: {type: string}
    Server:
      allOf:
        - $ref: "#/components/schemas/ServerState"
        - properties:
            namespace: {type: string}
            transport: {type: string}
            isolation: {type: string}
            pinned: {type: boolean}
            tools: {type: integer}
            prompts: {type: integer}
            resources: {type: integer}
            invalid: {type: array, items: {type: string}, description: Why items are withheld from clients}
            lastError: {type: string}
            lastErrorAt: {type: string, format: date-time}
            stderr: {type: string, description: "The end of what the process that lists its tools has written. With isolation: shared, that runs calls too, and this needs readPayloads"}
    Replica:
      type: object
      required: [name, state]
      properties:
        name: {type: string}
        state: {type: string, enum: [ready, unready, stopping, silent]}
        version: {type: string}
        started: {type: string, format: date-time}
        configDigest: {type: string}
        reloadError: {type: string}
        journal: {type: string}
        auditBacklog: {type: integer}
        auditError: {type: string}
        deliveryError: {type: string}
        servers: {type: array, items: {$ref: "#/components/schemas/ServerState"}}
    Session:
      type: object
      required: [id, issuer, subject, client, protocol, lastUsed, active]
      properties:
        id: {type: string, description: The digest that audit records have}
        issuer: {type: string}
        subject: {type: string}
        email: {type: string}
        client: {type: string}
        protocol: {type: string}
        lastUsed: {type: string, format: date-time}
        active: {type: boolean, description: It has a request or a stream open}
    Key:
      type: object
      required: [id, state, subject, roles, created, createdBy, expires]
      properties:
        id: {type: string}
        state: {type: string, enum: [active, expired, revoked]}
        subject: {type: string}
        email: {type: string}
        roles: {type: array, items: {type: string}}
        groups: {type: array, items: {type: string}}
        note: {type: string}
        created: {type: string, format: date-time}
        createdBy: {type: string}
        expires: {type: string, format: date-time}
        revoked: {type: string, format: date-time}
    Blocked:
      type: object
      required: [kind]
      properties:
        kind: {type: string, enum: [server, tool, user, token]}
        server: {type: string}
        name: {type: string}
        issuer: {type: string}
    Block:
      allOf:
        - $ref: "#/components/schemas/Blocked"
        - required: [reason, created, createdBy]
          properties:
            namespace: {type: string}
            reason: {type: string}
            created: {type: string, format: date-time}
            createdBy: {type: string}
            until: {type: string, format: date-time}
    Change:
      type: object
      required: [server, tool, time, what, diff]
      properties:
        server: {type: string}
        tool: {type: string}
        time: {type: string, format: date-time}
        what: {type: string}
        diff: {type: string, description: A unified diff of its definition}
        digest: {type: string, description: Of one that is withheld}
    Approval:
      type: object
      required: [id, state, issuer, subject, email, server, tool, rule, callId, created, expires]
      properties:
        id: {type: string}
        state: {type: string, enum: [pending, approved, denied]}
        issuer: {type: string}
        subject: {type: string}
        email: {type: string}
        server: {type: string}
        tool: {type: string}
        arguments: {type: object}
        rule: {type: string}
        callId: {type: string}
        created: {type: string, format: date-time}
        expires: {type: string, format: date-time}
        decidedBy: {type: string}
        comment: {type: string}
        mayDecide: {type: boolean}
