openapi: 3.1.0
info:
  title: cellrun
  version: 0.1.0
  description: >-
    Runs code in stateful contexts. With a token, each path also answers under /t/TOKEN. A null or
    empty optional field counts as absent, and unknown fields are ignored.
  license: { name: Apache-2.0, identifier: Apache-2.0 }
servers:
  - url: http://localhost:49999
security:
  - {}
  - bearer: []
  - accessToken: []

paths:
  /health:
    get:
      operationId: health
      summary: Answers once the default context can run code
      security: []
      responses:
        "200":
          description: It is well.
          content: { application/json: { schema: { const: OK } } }
        4XX: &refused { $ref: "#/components/responses/Refused" }
  /languages:
    get:
      operationId: listLanguages
      summary: Each language, and whether it is installed
      responses:
        "200":
          description: The SDKs' six, and then the other kernelspecs.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [name, kernel, available]
                  additionalProperties: false
                  properties:
                    name: { type: string }
                    kernel: { type: string }
                    available: { type: boolean }
                    reason: { type: string }
        4XX: *refused
  /metrics:
    get:
      operationId: metrics
      summary: Counters, histograms and gauges
      responses:
        "200":
          description: In Prometheus's text format.
          content: { text/plain: { schema: { type: string } } }
        4XX: *refused
  /execute:
    post:
      operationId: execute
      summary: Runs a cell; disconnecting interrupts it
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [code]
              properties:
                code: { type: string }
                context_id: { type: [string, "null"], description: Not together with language. }
                language: { type: [string, "null"] }
                env_vars:
                  anyOf:
                    - { type: object, additionalProperties: { type: string } }
                    - &absent { enum: [null, ""] }
                timeout_ms: { anyOf: [{ type: integer, minimum: 0, maximum: 2147483647 }, *absent] }
                stdin: { type: [string, "null"] }
                allow_stdin: { anyOf: [{ type: boolean }, *absent] }
            example: { code: "print(6); 6 * 7" }
      responses:
        "200":
          description: One Event on each line, sent as it happens.
          content: { application/x-ndjson: { schema: { $ref: "#/components/schemas/Event" } } }
        4XX: *refused
        5XX: &failed { $ref: "#/components/responses/Failed" }
  /contexts:
    get:
      operationId: listContexts
      summary: All contexts, oldest first
      responses:
        "200":
          description: The contexts.
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Context" } }
        4XX: *refused
    post:
      operationId: createContext
      summary: Makes a context
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                language: { type: [string, "null"] }
                cwd: { type: [string, "null"] }
                limits: { anyOf: [{ $ref: "#/components/schemas/Limits" }, *absent] }
            example: { language: bash }
      responses: &made
        "200":
          description: The new context, once it can run code.
          content: { application/json: { schema: { $ref: "#/components/schemas/Context" } } }
        4XX: *refused
        5XX: *failed
  /contexts/{id}:
    parameters: &id
      - name: id
        in: path
        required: true
        description: A context's id, or `default` for Python's default context.
        schema: { type: string }
        example: default
    get:
      operationId: getContext
      summary: What a context is doing, and what it uses
      responses:
        "200":
          description: The context.
          content:
            application/json:
              schema:
                allOf: [{ $ref: "#/components/schemas/Context" }]
                required: [state, queue_length, execution_count, memory_bytes, cpu_seconds, limits]
                properties:
                  state: { enum: [stopped, starting, idle, busy, waiting_for_input] }
                  queue_length: { type: integer }
                  execution_count: { type: integer }
                  memory_bytes: { type: integer }
                  cpu_seconds: { type: number }
                  limits: { $ref: "#/components/schemas/Limits" }
        4XX: *refused
    delete:
      operationId: deleteContext
      summary: Ends a context and its processes
      responses: &done
        "200":
          description: It is done.
          content: { application/json: { schema: { type: "null" } } }
        4XX: *refused
        5XX: *failed
  /contexts/{id}/restart:
    parameters: *id
    post: { operationId: restartContext, summary: Gives it a new kernel, responses: *done }
  /contexts/{id}/fork:
    parameters: *id
    post: { operationId: forkContext, summary: Copies a Python context, responses: *made }
  /contexts/{id}/interrupt:
    parameters: *id
    post: { operationId: interrupt, summary: Interrupts the current cell, responses: *done }
  /contexts/{id}/input:
    parameters: *id
    post:
      operationId: answerPrompt
      summary: Answers an input_request event
      requestBody:
        required: true
        content:
          application/json:
            schema: { type: object, required: [value], properties: { value: { type: string } } }
            example: { value: Ada }
      responses: *done
  /contexts/{id}/complete:
    parameters: *id
    post:
      operationId: complete
      summary: What could be typed at the cursor
      requestBody: &inquiry
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [code]
              properties:
                code: { type: string }
                cursor_pos:
                  description: In code points; at the end unless given.
                  anyOf: [{ type: integer, minimum: 0 }, *absent]
                detail_level: { enum: [0, 1, null, ""] }
            example: { code: zip }
      responses:
        "200":
          description: Each match would replace the text between the two places.
          content:
            application/json:
              schema:
                type: object
                required: [matches, cursor_start, cursor_end]
                additionalProperties: false
                properties:
                  matches: { type: array, items: { type: string } }
                  cursor_start: { type: integer }
                  cursor_end: { type: integer }
        4XX: *refused
        5XX: *failed
  /contexts/{id}/inspect:
    parameters: *id
    post:
      operationId: inspect
      summary: Help for the name at the cursor
      requestBody: *inquiry
      responses:
        "200":
          description: The help, as plain text.
          content:
            application/json:
              schema:
                type: object
                required: [found, text]
                additionalProperties: false
                properties: { found: { type: boolean }, text: { type: string } }
        4XX: *refused
        5XX: *failed

components:
  securitySchemes:
    bearer: { type: http, scheme: bearer }
    accessToken: { type: apiKey, in: header, name: X-Access-Token }
  responses:
    Refused:
      description: The cause, in words. A 413, and the 400 for what is not HTTP, are HTML.
      content: { text/plain: { schema: { type: string } }, text/html: {} }
    Failed:
      description: A kernel did not start (500), or the context went away meanwhile (503).
      content: { text/plain: { schema: { type: string } } }
  schemas:
    Context:
      type: object
      required: [id, language, cwd]
      properties:
        id: { type: string, format: uuid }
        language: { type: string }
        cwd: { type: string }
    Limits:
      type: object
      description: 0 is no limit. One that is absent is the server's default.
      additionalProperties: false
      properties:
        memory_mb: &count { anyOf: [{ type: integer, minimum: 0, maximum: 1000000 }, *absent] }
        processes: *count
        cpus: { anyOf: [{ type: number, minimum: 0, maximum: 1024 }, *absent] }
    Event:
      type: object
      required: [type]
      oneOf:
        - required: [execution_count]
          properties: { type: { const: number_of_executions }, execution_count: { type: integer } }
        - required: [text, timestamp]
          properties:
            type: { enum: [stdout, stderr] }
            text: { type: string }
            timestamp: { type: integer, description: Unix nanoseconds. }
        - required: [is_main_result, extra]
          description: Each format that it has is a further key, such as text, png or chart.
          properties:
            type: { const: result }
            is_main_result: { type: boolean }
            extra: { type: object }
        - required: [name, value, traceback]
          properties:
            type: { const: error }
            name: { type: string }
            value: { type: string }
            traceback: { type: string }
        - required: [prompt, password]
          properties:
            type: { const: input_request }
            prompt: { type: string }
            password: { type: boolean }
        - properties: { type: { enum: [keepalive, end_of_execution] } }
