openapi: 3.1.0
info: {title: A part of the gateway's admin API, version: "1"}
paths:
  /me:
    get:
      operationId: getMe
      summary: Who the API takes its caller for
      responses: {"200": {description: The caller}}
  /audit:
    get:
      operationId: findRecords
      summary: Search the audit log, newest first
      parameters:
        - {name: subject, in: query, description: A user, schema: {type: string}}
        - {name: outcome, in: query, schema: {type: string, enum: [ok, tool_error, error, denied]}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1}}
      responses: {"200": {description: A page of records}}
  /audit/{id}:
    get:
      operationId: getRecord
      summary: Read one audit record
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}}
      responses: {"200": {description: The record}}
  /keys/{id}/revoke:
    post:
      operationId: revokeKey
      summary: Revoke an API key
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}}
      responses: {"200": {description: The key}}
