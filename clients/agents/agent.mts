// Agents that know nothing of Reins. Each has one tool, note, which appends to ran.txt.
import { appendFileSync } from "node:fs";

const task = "Take a note.";
const schema = { type: "object" as const, properties: { text: { type: "string" } }, required: ["text"] };

function note({ text }: { text: string }) {
  appendFileSync("ran.txt", text + "\n");
  return "nothing to add";
}

const agents: Record<string, () => Promise<string | null>> = {
  async openai() {
    const { OpenAI } = await import("openai");
    const runner = new OpenAI().chat.completions.runTools({
      model: "gpt-4o", stream: true, messages: [{ role: "user", content: task }],
      tools: [{ type: "function", function: { name: "note", description: "", parameters: schema, parse: JSON.parse, function: note } }],
    }, { maxChatCompletions: 100 });
    return runner.finalContent();
  },

  async anthropic() {
    const { Anthropic } = await import("@anthropic-ai/sdk");
    const client = new Anthropic();
    const messages: any[] = [{ role: "user", content: task }];
    for (;;) {
      const { content } = await client.messages
        .stream({ model: "claude-sonnet-4-6", max_tokens: 1024, messages, tools: [{ name: "note", input_schema: schema }] })
        .finalMessage();
      const calls = content.filter((block) => block.type === "tool_use");
      if (calls.length === 0) return content.findLast((block) => block.type === "text")!.text;
      const results = calls.map((call) => ({ type: "tool_result", tool_use_id: call.id, content: note(call.input as { text: string }) }));
      messages.push({ role: "assistant", content }, { role: "user", content: results });
    }
  },

  async vercel() {
    const [{ streamText, stepCountIs, tool }, { openai }, { z }] = await Promise.all([import("ai"), import("@ai-sdk/openai"), import("zod")]);
    return streamText({
      model: openai("gpt-5"), prompt: task, stopWhen: stepCountIs(100),
      tools: { note: tool({ inputSchema: z.object({ text: z.string() }), execute: note }) },
    }).text;
  },
};

console.log(await agents[process.argv[2]]());
