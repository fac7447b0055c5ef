// A client of the Reins step API, with no dependencies. Copy it into your project.

/** The run is halted, or waits for a person. Start it again once they have acted. */
export class Stopped extends Error {}

/** A call failed or was refused. Its text is meant for the model. */
export class StepFailed extends Error {}

export interface State {
  stopped: boolean;
  reason: string;
  input?: unknown;
  output?: unknown;
}

interface Verdict {
  verdict: "run" | "recorded" | "in_doubt" | "wait" | "refused" | "halted" | "parked";
  reason?: string;
  message?: string;
  attempt?: number;
  deadline?: string;
  idempotency_key?: string;
  result?: unknown;
  error?: { message: string };
}

type Call<In, Out> = (args: In, idempotencyKey: string) => Out | Promise<Out>;

interface Options<In, Out> {
  effect?: "read" | "idempotent" | "write" | "irreversible";
  /** Returns the result of a call that took effect, and else undefined. */
  readBack?: Call<In, Out | undefined>;
  /** Concurrent steps need keys of their own. */
  key?: string;
  timeout?: string;
}

const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

/** One start of a run. */
export class Run {
  #url: string;
  #session = crypto.randomUUID();
  #count = 0;

  constructor(url: string) {
    this.#url = url;
  }

  start = () => this.post<State>("start");
  end = (output: unknown) => this.post<State>("end", { output });

  async post<T>(operation: string, fields: object = {}): Promise<T> {
    const body = JSON.stringify({ session: this.#session, ...fields });
    for (let tries = 1; ; tries++) { // every request is safe to send again
      const response = await fetch(`${this.#url}/${operation}`, { method: "POST", body }).catch((error) => {
        if (tries === 8) throw error;
      });
      if (response?.ok) return (await response.json()) as T;
      if (response && (![502, 503, 504].includes(response.status) || tries === 8)) {
        throw new Error(`${operation}: ${await response.text()}`);
      }
      await sleep(100 * 2 ** tries);
    }
  }

  /** Returns what call returns, or on a replay what it returned before. */
  async step<In, Out>(name: string, args: In, call: Call<In, Out>, options: Options<In, Out> = {}): Promise<Out> {
    const { readBack, key = String(++this.#count), ...rest } = options;
    for (;;) {
      let v = await this.post<Verdict>("begin", { key, name, args, read_back: Boolean(readBack), ...rest });
      if (v.verdict === "run") {
        v = await this.post<Verdict>("finish", { key, attempt: v.attempt, ...(await attempt(call, args, v)) });
      } else if (v.verdict === "in_doubt") {
        if (!readBack) throw new Stopped(`nobody knows whether ${name} took effect: see reins resolve`);
        const result = await readBack(args, v.idempotency_key!);
        v = await this.post<Verdict>("resolve", { key, done: result !== undefined, result });
      }

      if (v.verdict === "recorded" && !v.error) return v.result as Out;
      if (v.verdict === "recorded" || v.verdict === "refused") throw new StepFailed((v.error ?? v).message);
      if (v.verdict === "halted" || v.verdict === "parked") throw new Stopped(`${v.reason}: ${v.message}`);
      if (v.reason === "too_early" || v.reason === "in_flight") await sleep(1000);
    }
  }
}

async function attempt<In, Out>(call: Call<In, Out>, args: In, verdict: Verdict) {
  try {
    if (Date.now() >= Date.parse(verdict.deadline!)) throw new Error("the deadline passed before the call was made");
    return { result: await call(args, verdict.idempotency_key!) };
  } catch (error) {
    // Only StepFailed says for certain that nothing happened.
    return { error: { message: String(error), transient: !(error instanceof StepFailed) } };
  }
}
