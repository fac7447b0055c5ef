openapi: 3.1.0
info:
  title: Reins step API
  version: "1"
  description: >
    The crash-safe protocol of Reins, for programs in any language. An operator
    mints a run's URL. The agent starts the run, and asks before and reports after
    each call. After a crash it starts the run again and goes through its code from
    the top: steps that are recorded are answered from the journal.
    Any replica serves any request. A request whose answer is lost may be sent again.
servers:
  - url: http://127.0.0.1:7346
paths:
  /api/v1/run-urls:
    post:
      operationId: mint
      summary: Create a root run, or find the one of that id, and get its URL.
      security: [{operator: []}]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/MintRequest"}}}}
      responses:
        "200": {description: The run's URL., content: {application/json: {schema: {$ref: "#/components/schemas/Minted"}}}}
        default: {$ref: "#/components/responses/Error"}
  /r/{run}/{token}/start:
    parameters: &run
      - {name: run, in: path, required: true, schema: {type: string}, description: As in the minted URL.}
      - {name: token, in: path, required: true, schema: {type: string}, description: As in the minted URL.}
    post:
      operationId: start
      summary: Start or resume the run.
      description: >
        A new session fences the one before, and what that one had in flight is lost.
        If the answer has stopped set, do not go on.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/StartRequest"}}}}
      responses: &runAnswer
        "200": {description: How the run stands., content: {application/json: {schema: {$ref: "#/components/schemas/Run"}}}}
        default: {$ref: "#/components/responses/Error"}
  /r/{run}/{token}/begin:
    parameters: *run
    post:
      operationId: begin
      summary: Ask whether a call may be made. Make it only on the verdict run.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/BeginRequest"}}}}
      responses: &verdict
        "200": {description: What to do., content: {application/json: {schema: {$ref: "#/components/schemas/Verdict"}}}}
        default: {$ref: "#/components/responses/Error"}
  /r/{run}/{token}/finish:
    parameters: *run
    post:
      operationId: finish
      summary: Store how an attempt ended. Use the result in the answer, since the first one stored stands.
      description: It is accepted after a halt and from a fenced session, as it settles cost and doubt.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/FinishRequest"}}}}
      responses: *verdict
  /r/{run}/{token}/resolve:
    parameters: *run
    post:
      operationId: resolve
      summary: Say what a read-back found of a step in doubt.
      description: Not done counts only 5 s after the attempt's deadline. Before that the verdict is wait.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ResolveRequest"}}}}
      responses: *verdict
  /r/{run}/{token}/record:
    parameters: *run
    post:
      operationId: record
      summary: Store a value that a replay must see again. The result is the first value stored under the key.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/RecordRequest"}}}}
      responses: *verdict
  /r/{run}/{token}/spawn:
    parameters: *run
    post:
      operationId: spawn
      summary: Start a child on the same budget, or find the one at the key.
      description: On run, any process may start the child at its URL. On recorded, the child has ended.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/SpawnRequest"}}}}
      responses:
        "200": {description: The child., content: {application/json: {schema: {$ref: "#/components/schemas/Spawned"}}}}
        default: {$ref: "#/components/responses/Error"}
  /r/{run}/{token}/watch:
    parameters: *run
    post:
      operationId: watch
      summary: Wait until the run is cancelled, halted or ended.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/WatchRequest"}}}}
      responses: *runAnswer
  /r/{run}/{token}/end:
    parameters: *run
    post:
      operationId: end
      summary: Give the run its outcome. A halt takes the place of the reason.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/EndRequest"}}}}
      responses: *runAnswer
components:
  securitySchemes:
    operator: {type: http, scheme: bearer, description: A token from reins tokens add.}
  responses:
    Error:
      description: >
        400 invalid_request, 401 invalid_token, 409 taken_over or id_taken, 410 removed,
        503 unavailable (send it again), 507 full.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    Session:
      type: string
      description: A random text that the client chooses afresh for each start.
    Key:
      type: string
      minLength: 1
      maxLength: 256
      description: >
        The step's position in the run: a counter, or any name that is the same on a replay.
        Another name or other arguments under a recorded key park the run as diverged.
    Duration:
      type: string
      examples: [20s, 2m]
    Wait:
      $ref: "#/components/schemas/Duration"
      description: How long the server may wait before it answers. The default is 20s, and the most 5m.
    Labels: {type: object, additionalProperties: {type: string}}
    Env:
      type: object
      additionalProperties: {type: string}
      description: The variables that point the providers' clients at the gateway, as this run.
    Usage:
      type: object
      additionalProperties: false
      properties:
        tokens:
          type: object
          additionalProperties: false
          description: The four parts do not overlap.
          properties:
            input_uncached: {type: integer, minimum: 0}
            cache_read: {type: integer, minimum: 0}
            cache_write: {type: integer, minimum: 0}
            output: {type: integer, minimum: 0}
        cost_usd: {type: number, minimum: 0}
    MintRequest:
      type: object
      additionalProperties: false
      properties:
        id: {type: string, description: Random if left out. A run that exists keeps what it was created with.}
        tenant: {type: string}
        policy: {type: [object, string], description: "As in a policy file, or a preset's name.", examples: [{cost: 2, steps: 50}]}
        agent: {type: string}
        version: {type: string}
        goal: {type: string}
        labels: {$ref: "#/components/schemas/Labels"}
        input: {description: Any JSON. start returns it.}
    Minted:
      type: object
      required: [id, tenant, created, url, env]
      properties:
        id: {type: string}
        tenant: {type: string}
        created: {type: boolean}
        url: {type: string, description: It holds the run's token.}
        env: {$ref: "#/components/schemas/Env"}
    StartRequest:
      type: object
      additionalProperties: false
      properties:
        session: {$ref: "#/components/schemas/Session"}
    BeginRequest:
      type: object
      additionalProperties: false
      required: [session, key, name]
      properties:
        session: {$ref: "#/components/schemas/Session"}
        key: {$ref: "#/components/schemas/Key"}
        kind: {type: string, enum: [tool, model], default: tool}
        name: {type: string}
        args: {description: Any JSON. The order of keys does not count.}
        effect: {type: string, enum: [read, idempotent, write, irreversible], default: write}
        estimate: {$ref: "#/components/schemas/Usage"}
        timeout: {$ref: "#/components/schemas/Duration"}
        poll: {type: boolean}
        identity: {type: array, items: {type: string}, description: "The arguments that identify the call, for the repetition guard."}
        read_back: {type: boolean, description: "The client can resolve a doubt, so none parks the run."}
        wait: {$ref: "#/components/schemas/Wait"}
    FinishRequest:
      type: object
      additionalProperties: false
      required: [session, key, attempt]
      properties:
        session: {$ref: "#/components/schemas/Session"}
        key: {$ref: "#/components/schemas/Key"}
        attempt: {type: integer}
        result: {description: Any JSON.}
        error:
          type: object
          additionalProperties: false
          required: [message]
          properties:
            message: {type: string}
            code: {type: string}
            transient: {type: boolean, description: "It may pass, and the call may or may not have happened: a time-out, a 5xx, a cut connection."}
        model: {type: string, description: Prices usage that has tokens and no cost.}
        usage: {$ref: "#/components/schemas/Usage"}
    ResolveRequest:
      type: object
      additionalProperties: false
      required: [session, key, done]
      properties:
        session: {$ref: "#/components/schemas/Session"}
        key: {$ref: "#/components/schemas/Key"}
        done: {type: boolean}
        result: {description: Any JSON.}
    RecordRequest:
      type: object
      additionalProperties: false
      required: [session, key, value]
      properties:
        session: {$ref: "#/components/schemas/Session"}
        key: {$ref: "#/components/schemas/Key"}
        value: {description: Any JSON.}
        message: {type: boolean, description: "It is the user's message, and so new information to the loop guards."}
    SpawnRequest:
      type: object
      additionalProperties: false
      required: [key, name]
      properties:
        session: {$ref: "#/components/schemas/Session"}
        key: {$ref: "#/components/schemas/Key"}
        name: {type: string}
        limits: {type: object, description: "Tighter limits, named as in a policy.", examples: [{cost: 0.5}]}
        wait: {$ref: "#/components/schemas/Wait"}
        agent: {type: string}
        version: {type: string}
        goal: {type: string}
        labels: {$ref: "#/components/schemas/Labels"}
        input: {description: Any JSON.}
    WatchRequest:
      type: object
      additionalProperties: false
      properties:
        session: {$ref: "#/components/schemas/Session"}
        wait: {$ref: "#/components/schemas/Wait"}
    EndRequest:
      type: object
      additionalProperties: false
      properties:
        session: {$ref: "#/components/schemas/Session"}
        reason: {type: string, enum: [completed, failed, cancelled, aborted_by_model, tool_error_unrecoverable, provider_error], default: completed}
        message: {type: string}
        output: {description: Any JSON.}
    Verdict:
      type: object
      required: [verdict]
      properties:
        verdict:
          type: string
          enum: [run, recorded, in_doubt, wait, refused, halted, parked]
          description: >
            run: make the call before the deadline, then finish it.
            recorded: use result, or error.
            in_doubt: it may have happened; resolve it, or begin again until a person has.
            wait: begin again. refused: give the model the message.
            halted: the run is over. parked: an operator must resume the run.
        reason:
          type: string
          description: >
            For wait: needs_approval, no_room, retry, in_flight or too_early.
            For refused: the guard. For halted and parked: the reason code.
        message: {type: string}
        step: {type: integer, description: The step's number in the run.}
        attempt: {type: integer}
        deadline: {type: string, format: date-time}
        idempotency_key: {type: string, description: "The same for every attempt at this step, and for no other."}
        result: {description: Any JSON.}
        error:
          type: object
          properties: {kind: {type: string}, code: {type: string}, message: {type: string}}
        notices:
          type: array
          description: Nudges and budget warnings, for the model.
          items:
            type: object
            properties: {guard: {type: string}, limit: {type: string}, message: {type: string}}
    Spawned:
      allOf:
        - $ref: "#/components/schemas/Verdict"
        - type: object
          properties:
            url: {type: string}
            env: {$ref: "#/components/schemas/Env"}
            child: {$ref: "#/components/schemas/Run"}
    Run:
      type: object
      description: A run's summary, as from reins runs --json, with these fields.
      required: [id, status, reason, steps, cost_usd, stopped]
      properties:
        id: {type: string}
        status: {type: string, enum: [pending, running, parked, tripped, finished]}
        reason: {type: string}
        message: {type: string}
        steps: {type: integer}
        cost_usd: {type: number}
        stopped: {type: boolean, description: "It has ended, is halted, or is parked for more than an approval or a doubt."}
        input: {description: Any JSON. Only start returns it.}
        output: {description: Any JSON.}
        partial: {type: object, description: "What was done, what remains and what is in doubt."}
    Error:
      type: object
      required: [error]
      properties:
        code: {type: string}
        error: {type: string}
