"""A stand-in for the part of vLLM that rollouts use, on plain transformers and peft."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM


@contextmanager
def rollout_server(folder, takes_adapters=True):
    """Yields its address, and the path and body of each request so far."""
    heard, adapters = [], {}

    def load(body):
        base = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        adapters[body["lora_name"]] = PeftModel.from_pretrained(base, body["lora_path"]).eval()
        return "Success"

    def unload(body):
        return "Success" if adapters.pop(body["lora_name"]) else None

    @torch.no_grad()
    def complete(body):
        network, tokens, logprobs = adapters[body["model"]], [], []
        random = torch.Generator().manual_seed(body["seed"])
        while len(tokens) < body["max_tokens"] and not set(tokens) & set(body["stop_token_ids"]):
            chances = network(input_ids=torch.tensor([body["prompt"] + tokens])).logits[0, -1].softmax(-1)
            tokens.append(int(torch.multinomial(chances, 1, generator=random)))
            logprobs.append(float(chances[tokens[-1]].log()))
        found = {"tokens": [f"token_id:{token}" for token in tokens], "token_logprobs": logprobs}
        return json.dumps({"choices": [{"logprobs": found}]})

    routes = {"/v1/completions": complete}
    routes |= {"/v1/load_lora_adapter": load, "/v1/unload_lora_adapter": unload} if takes_adapters else {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            heard.append((self.path.removeprefix("/v1/"), body))
            reply = (routes[self.path](body) if self.path in routes else '{"detail": "Not Found"}').encode()
            self.send_response(200 if self.path in routes else 404)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    class Server(HTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"base@http://127.0.0.1:{server.server_port}/v1", heard
        finally:
            server.shutdown()
