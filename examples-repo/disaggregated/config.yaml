# Both roles' templates name this, so a change here is a new revision of both.
apiVersion: v1
kind: ConfigMap
metadata:
  name: llm
  namespace: disaggregated
data:
  MODEL: llm-v1
  # A stand-in for both halves of a model server, which needs no GPU. A decode pod asks a prefill
  # pod, and its answer says which model each of them ran.
  #   curl -H 'Host: llm.test' GATEWAY/
  SOURCE: |
    import http.server, os, time, urllib.request

    ROLE, MODEL, running = os.environ["RECONCILER_ROLE"], os.environ["MODEL"], set()

    def answer():
        time.sleep(0.2)
        if ROLE == "prefill":
            return f"prefill {MODEL}"
        with urllib.request.urlopen(os.environ["PREFILL_URL"], timeout=5) as prefill:
            return f"{prefill.read().decode()}, decode {MODEL}"

    class Server(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path in ("/health", "/metrics"):
                return self.reply(200, f"vllm:num_requests_running {len(running)}\n")
            running.add(self)
            try:
                self.reply(200, answer())
            except OSError as error:
                self.reply(502, f"prefill failed: {error}")
            finally:
                running.remove(self)

        def reply(self, status, text):
            self.send_response(status)
            self.send_header("Content-Length", len(text.encode()))
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    http.server.ThreadingHTTPServer(("", 8000), Server).serve_forever()
