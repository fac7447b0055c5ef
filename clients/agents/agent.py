"""Agents that know nothing of Reins. Each has one tool, note, which appends to ran.txt."""

import json
import sys

TASK = "Take a note."
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}


def note(text: str) -> str:
    """Takes a note."""
    with open("ran.txt", "a") as file:
        file.write(text + "\n")
    return "nothing to add"


def openai_chat():
    from openai import OpenAI

    client, messages = OpenAI(), [{"role": "user", "content": TASK}]
    tools = [{"type": "function", "function": {"name": "note", "parameters": SCHEMA}}]
    while True:
        message = client.chat.completions.create(model="gpt-4o", messages=messages, tools=tools).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            messages.append({"role": "tool", "tool_call_id": call.id, "content": note(**json.loads(call.function.arguments))})


def openai_responses():
    from openai import OpenAI

    client, items = OpenAI(), [{"role": "user", "content": TASK}]
    while True:
        with client.responses.stream(model="gpt-5", input=items, tools=[{"type": "function", "name": "note", "parameters": SCHEMA}]) as stream:
            response = stream.get_final_response()
        calls = [item for item in response.output if item.type == "function_call"]
        if not calls:
            return response.output_text
        items += response.output
        items += [{"type": "function_call_output", "call_id": c.call_id, "output": note(**json.loads(c.arguments))} for c in calls]


def anthropic():
    from anthropic import Anthropic

    client, messages = Anthropic(), [{"role": "user", "content": TASK}]
    while True:
        tools = [{"name": "note", "input_schema": SCHEMA}]
        with client.messages.stream(model="claude-sonnet-4-6", max_tokens=1024, messages=messages, tools=tools) as stream:
            content = stream.get_final_message().content
        calls = [block for block in content if block.type == "tool_use"]
        if not calls:
            return content[-1].text
        results = [{"type": "tool_result", "tool_use_id": c.id, "content": note(**c.input)} for c in calls]
        messages += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]


def openai_agents():
    from agents import Agent, Runner, function_tool

    return Runner.run_sync(Agent(name="clerk", model="gpt-5", tools=[function_tool(note)]), TASK, max_turns=100).final_output


def langgraph():
    from langchain_openai import ChatOpenAI
    from langgraph.prebuilt import create_react_agent

    agent = create_react_agent(ChatOpenAI(model="gpt-4o", streaming=True), [note])
    return agent.invoke({"messages": [("user", TASK)]}, {"recursion_limit": 100})["messages"][-1].content


print(globals()[sys.argv[1]]())
