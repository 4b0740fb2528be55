openapi: 3.1.0
info:
  title: cellrun
  version: 0.1.0
  description: >-
    Runs code in stateful contexts. With a token, each path also answers under /t/TOKEN. A null or
    empty optional field counts as absent, and unknown fields are ignored. The server also has routes
    that follow other specifications, and are not repeated here: /mcp (MCP's Streamable HTTP), /api/...
    (Jupyter Server's kernels, kernelspecs and sessions), and with --workspace those of E2B's envd.
    The gateway passes all of these routes on to a sandbox, and adds E2B's API for sandboxes.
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
          description: The server can run code.
          content: { application/json: { schema: { const: OK } } }
        4XX: &refused { $ref: "#/components/responses/Refused" }
  /languages:
    get:
      operationId: listLanguages
      summary: Lists the languages, and whether each is installed
      responses:
        "200":
          description: The six languages that the SDKs know, followed by the other kernelspecs.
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
      summary: Returns the server's counters, histograms and gauges
      responses:
        "200":
          description: The metrics, in Prometheus's text format.
          content: { text/plain: { schema: { type: string } } }
        4XX: *refused
  /execute:
    post:
      operationId: execute
      summary: Runs a cell; disconnecting interrupts it unless it is detached
      parameters:
        - name: Idempotency-Key
          in: header
          description: A repeat of the request gets the events of the first, and runs nothing.
          schema: { type: string }
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [code]
              properties:
                code: { type: string }
                context_id: { type: [string, "null"], description: Cannot be given with language. }
                language: { type: [string, "null"] }
                env_vars:
                  anyOf:
                    - { type: object, additionalProperties: { type: string } }
                    - &absent { enum: [null, ""] }
                timeout_ms: &milliseconds
                  anyOf: [{ type: integer, minimum: 0, maximum: 2147483647 }, *absent]
                stdin: { type: [string, "null"] }
                allow_stdin: &flag { anyOf: [{ type: boolean }, *absent] }
                detach: *flag
                detach_timeout_ms: *milliseconds
                tools: &tools { anyOf: [{ $ref: "#/components/schemas/Tools" }, *absent] }
                tool_timeout_ms: *milliseconds
                variables: { anyOf: [{ type: object }, *absent] }
            example: { code: "print(6); 6 * 7" }
      responses:
        "200":
          description: One Event on each line, sent as it happens.
          headers:
            X-Execution-Id: { schema: { type: string, format: uuid } }
            X-Events-Url: { description: Only if the events are kept., schema: { type: string } }
          content: { application/x-ndjson: { schema: { $ref: "#/components/schemas/Event" } } }
        4XX: *refused
        5XX: &failed { $ref: "#/components/responses/Failed" }
  /contexts:
    get:
      operationId: listContexts
      summary: Lists all contexts, oldest first
      responses:
        "200":
          description: The contexts.
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Context" } }
        4XX: *refused
    post:
      operationId: createContext
      summary: Creates a context
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                language: { type: [string, "null"] }
                cwd: { type: [string, "null"] }
                limits: { anyOf: [{ $ref: "#/components/schemas/Limits" }, *absent] }
                tools: *tools
                restore:
                  description: The path of a saved context, whose state the new context gets.
                  type: [string, "null"]
            example: { language: bash }
      responses: &created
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
      summary: Returns a context's state and resource usage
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
      summary: Deletes a context and kills its processes
      responses: &done
        "200":
          description: The request succeeded.
          content: { application/json: { schema: { type: "null" } } }
        4XX: *refused
        5XX: *failed
  /contexts/{id}/restart:
    parameters: *id
    post: { operationId: restartContext, summary: Restarts a context's kernel, responses: *done }
  /contexts/{id}/fork:
    parameters: *id
    post: { operationId: forkContext, summary: Copies a Python context, responses: *created }
  /contexts/{id}/save:
    parameters: *id
    post:
      operationId: saveContext
      summary: Writes a Python context's state to a file
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [path]
              properties: { path: { type: string, minLength: 1, pattern: "^[^\\x00]*$" } }
            example: { path: analysis.saved }
      responses:
        "200":
          description: The file is complete.
          content:
            application/json:
              schema:
                type: object
                required: [path, size_bytes, saved, skipped]
                properties:
                  path: { type: string }
                  size_bytes: { type: integer }
                  saved: { type: array, items: { type: string } }
                  skipped: { $ref: "#/components/schemas/Skipped" }
        4XX: *refused
        5XX: *failed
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
      summary: Lists completions for the code at the cursor
      requestBody: &introspection
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [code]
              properties:
                code: { type: string }
                cursor_pos:
                  description: The cursor's position in code points. The default is the end.
                  anyOf: [{ type: integer, minimum: 0 }, *absent]
                detail_level: { enum: [0, 1, null, ""] }
            example: { code: zip }
      responses:
        "200":
          description: Each match replaces the text from cursor_start to cursor_end.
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
      summary: Returns help for the name at the cursor
      requestBody: *introspection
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
  /executions:
    get:
      operationId: listExecutions
      summary: Lists the executions that are queued, running or kept, oldest first
      responses:
        "200":
          description: The executions, without their open calls.
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Execution" } }
        4XX: *refused
  /executions/{id}:
    parameters: &execution
      - { name: id, in: path, required: true, schema: { type: string } }
    get:
      operationId: getExecution
      summary: Returns an execution's state and its open tool calls
      responses:
        "200":
          description: The execution.
          content: { application/json: { schema: { $ref: "#/components/schemas/Execution" } } }
        4XX: *refused
    delete:
      operationId: deleteExecution
      summary: Interrupts an execution's cell, and forgets the execution
      responses: *done
  /executions/{id}/events:
    parameters: *execution
    get:
      operationId: readEvents
      summary: Replays an execution's events, and then follows them
      parameters:
        - { name: after, in: query, schema: { type: integer, minimum: 0 } }
        - { name: Last-Event-ID, in: header, schema: { type: string } }
        - { name: signature, in: query, description: Replaces the token., schema: { type: string } }
      responses:
        "200":
          description: The events, as SSE if the request accepts that.
          content:
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Event" } }
            text/event-stream: { schema: { type: string } }
        "204": { description: An SSE client has had the last event. }
        4XX: *refused
  /executions/{id}/interrupt:
    parameters: *execution
    post: { operationId: interruptExecution, summary: Interrupts one cell, responses: *done }
  /executions/{id}/tool-results:
    parameters: *execution
    post:
      operationId: answerToolCall
      summary: Answers a tool_call event, with either a value or an error
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [call_id]
              properties:
                call_id: { type: string }
                value: {}
                error:
                  type: [string, object, "null"]
                  required: [message]
                  properties: { name: {}, message: { type: string } }
            example: { call_id: call-1, value: 42 }
      responses: *done

components:
  securitySchemes:
    bearer: { type: http, scheme: bearer }
    accessToken: { type: apiKey, in: header, name: X-Access-Token }
  responses:
    Refused:
      description: >-
        The request was refused, and the body gives the cause in plain text.
      content: { text/plain: { schema: { type: string } } }
    Failed:
      description: >-
        A kernel did not start (500), or the context went away while the request waited (503).
      content: { text/plain: { schema: { type: string } } }
  schemas:
    Context:
      type: object
      required: [id, language, cwd]
      properties:
        id: { type: string, format: uuid }
        language: { type: string }
        cwd: { type: string }
        skipped: { $ref: "#/components/schemas/Skipped" }
    Tools:
      type: array
      items:
        type: object
        required: [name]
        properties:
          name: { type: string, pattern: "^[A-Za-z_][A-Za-z0-9_]*$", maxLength: 128 }
          description: { type: [string, "null"] }
          parameters: { type: [object, "null"], description: A JSON Schema. }
    Execution:
      type: object
      required: [id, context_id, detached, state, created_at]
      additionalProperties: false
      properties:
        id: { type: string, format: uuid }
        context_id: { type: string, format: uuid }
        detached: { type: boolean }
        state: { enum: [queued, running, ended] }
        outcome:
          enum: [ok, error, interrupted, timeout, disconnected, too_much_output, context_lost]
        created_at: &time { type: string, format: date-time }
        started_at: *time
        ended_at: *time
        first_seq: { type: integer, description: Of the oldest event that is kept. }
        last_seq: { type: integer }
        events_url: { type: string }
        open_calls: { type: array, items: { $ref: "#/components/schemas/Event" } }
    Skipped:
      description: The names that a save or a restore has left out.
      type: array
      items:
        type: object
        required: [name, reason]
        properties: { name: { type: string }, reason: { type: string } }
    Limits:
      type: object
      description: 0 means no limit. A limit that is left out takes the server's default.
      additionalProperties: false
      properties:
        memory_mb: &count { anyOf: [{ type: integer, minimum: 0, maximum: 1000000 }, *absent] }
        processes: *count
        cpus: { anyOf: [{ type: number, minimum: 0, maximum: 1024 }, *absent] }
    Event:
      type: object
      required: [type]
      properties:
        seq: { type: integer, description: Only if the events are kept. It counts from 1. }
      oneOf:
        - required: [execution_count]
          properties: { type: { const: number_of_executions }, execution_count: { type: integer } }
        - required: [text, timestamp]
          properties:
            type: { enum: [stdout, stderr] }
            text: { type: string }
            timestamp: { type: integer, description: Unix nanoseconds. }
        - required: [is_main_result, extra]
          description: The result has one more key for each format, such as text, png or chart.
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
        - required: [call_id, name, args, kwargs]
          properties:
            type: { const: tool_call }
            call_id: { type: string }
            name: { type: string }
            args: { type: array }
            kwargs: { type: object }
        - required: [count, seq]
          properties: { type: { const: events_lost }, count: { type: integer } }
        - properties: { type: { enum: [keepalive, end_of_execution] } }
