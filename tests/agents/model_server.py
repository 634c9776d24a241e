"""A scripted model, speaking the APIs of Anthropic, OpenAI and Gemini.

    model_server.py PORT STEPS_JSON RESULTS_FILE

Each step is a command for the agent's shell tool, or [tool, input]. The tool results that the agent sends back are
kept in RESULTS_FILE as a JSON list. For an agent without tools, the one step is ["text", the reply], and all that it
sends is kept. Every request's body is also added, as one line, to RESULTS_FILE with the suffix `.requests`.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT, STEPS, RESULTS = int(sys.argv[1]), json.loads(sys.argv[2]), Path(sys.argv[3])
USAGE = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}


def next_call(results, tools, shells):
    """The tool and input to ask for next, or None. `shells` gives each shell tool's input for a command."""
    shell = next((name for name in shells if name in tools), None)
    if shell is None:
        return None  # a side request, such as for a title
    RESULTS.write_text(json.dumps([each if isinstance(each, str) else json.dumps(each) for each in results]))
    if len(results) >= len(STEPS):
        return None
    step = STEPS[len(results)]
    return (shell, shells[shell](step)) if isinstance(step, str) else step


def anthropic(body):
    blocks = [
        block for message in body["messages"] if isinstance(message["content"], list) for block in message["content"]
    ]
    results = [block.get("content", "") for block in blocks if block["type"] == "tool_result"]
    shells = {
        "Bash": lambda text: {
            "command": text.removesuffix(" #background"),
            "run_in_background": text.endswith("#background"),
        }
    }
    call = next_call(results, [tool["name"] for tool in body.get("tools", [])], shells)
    block = (
        {"type": "tool_use", "id": f"toolu_{len(results)}", "name": call[0], "input": {}}
        if call
        else {"type": "text", "text": ""}
    )
    delta = (
        {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
        if call
        else {"type": "text_delta", "text": "done"}
    )
    return [
        {
            "type": "message_start",
            "message": {
                "id": f"msg_{len(results)}",
                "type": "message",
                "role": "assistant",
                "model": body["model"],
                "content": [],
                "usage": USAGE,
            },
        },
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": USAGE},
        {"type": "message_stop"},
    ]


def responses(body):
    results = [item["output"] for item in body["input"] if item.get("type", "").endswith("_call_output")]
    shells = {"exec_command": lambda text: {"cmd": text}, "shell_command": lambda text: {"command": text}}
    call = next_call(results, [tool.get("name") for tool in body.get("tools", [])], shells)
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}
    if call:
        item = {
            "type": "function_call",
            "call_id": f"call_{len(results)}",
            "name": call[0],
            "arguments": json.dumps(call[1]),
        }
    if call and isinstance(call[1], str):  # a tool whose input is free text
        item = {"type": "custom_tool_call", "call_id": item["call_id"], "name": call[0], "input": call[1]}
    return [
        {"type": "response.created", "response": {"id": "response"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "response", "usage": USAGE}},
    ]


def chat(body):
    results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
    shells = {"bash": lambda text: {"command": text, "description": "step"}, "shell": lambda text: {"command": text}}
    shells["run_shell_command"] = lambda text: {"command": text}
    call = next_call(results, [tool[tool["type"]]["name"] for tool in body.get("tools", [])], shells)
    message = {"role": "assistant", "content": "done"}
    if STEPS and STEPS[0][0] == "text" and not RESULTS.exists():
        RESULTS.write_text(json.dumps(body["messages"]))
        message["content"] = STEPS[0][1]
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        message["tool_calls"] = [{"index": 0, "id": f"call_{len(results)}", "type": "function", "function": function}]
    choice = {
        "index": 0,
        "delta" if body.get("stream") else "message": message,
        "finish_reason": "tool_calls" if call else "stop",
    }
    reply = {"id": "chat", "object": "chat.completion", "created": 0, "model": body["model"], "choices": [choice]}
    return (
        [reply]
        if body.get("stream")
        else reply | {"usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}}
    )


def gemini(body, streams):
    parts = [part for content in body["contents"] for part in content["parts"]]
    results = [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
    tools = [each["name"] for tool in body.get("tools", []) for each in tool.get("functionDeclarations", [])]
    call = next_call(results, tools, {"run_shell_command": lambda text: {"command": text}})
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "done"}
    reply = {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
    return [reply] if streams else reply


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with open(RESULTS.with_suffix(".requests"), "ab", buffering=0) as requests:
            requests.write(json.dumps(body).encode() + b"\n")
        path = self.path.partition("?")[0]
        if "enerateContent" in path:
            reply = gemini(body, "stream" in path)
        else:
            reply = {"messages": anthropic, "responses": responses, "completions": chat}.get(
                path.rpartition("/")[2], lambda _: {}
            )(body)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if isinstance(reply, list) else "application/json")
        self.end_headers()
        if isinstance(reply, dict):
            self.wfile.write(json.dumps(reply).encode())
        for event in reply if isinstance(reply, list) else ():
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())


ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
