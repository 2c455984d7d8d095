# Stays unready until the server has answered every request, and again once it stops listening.
# Kubernetes reads a doubled dollar sign as a single one, so there is none here.

case $POD_IP in *:*) host="[$POD_IP]" ;; *) host=$POD_IP ;; esac

decoded() { printf %s "$1" | base64 -d; }
one_line() { printf %s "$1" | tr -d '\r\n'; }

# A server that is only too busy to accept has not gone.
listens() {
  for port in $SERVER_PORTS; do
    case $(socat -u /dev/null "TCP:$host:$port,connect-timeout=2" 2>&1) in *refused*) return 1 ;; esac
  done
}

# NUMBER PORT SECONDS. Without shut-none, a server would take it that the caller has left.
succeeds() {
  answer=$({
    "request_$1" | timeout "$3" socat -t 2000000 - "TCP:$host:$2,shut-none"
    printf '\n exit %s\n' $?
  } 2>&1 | sed -n '1p;$p' | tr -d '\r\n')
  case $answer in
    "HTTP/1."?" 2"*" exit 0") return ;;
    *" exit 124" | *" exit 143") answer="no whole answer in $3 s" ;;
  esac
  answer="request $1 failed: ${answer% exit *}"
  [ "$answer" = "$logged" ] || printf '%.300s\n' "$answer"
  logged=$answer
  return 1
}

# NUMBER PORT SECONDS COUNT
send() {
  left=$4
  while [ "$left" -gt 0 ]; do
    if succeeds "$1" "$2" "$3"; then left=$((left - 1)); else listens && sleep 1 || return 1; fi
  done
}

be_ready() {
  haproxy -db -f /dev/stdin <<END &
global
  nbthread 1
  maxconn 64
  noreuseport
frontend ready
  mode http
  timeout client 5s
  bind $POD_IP:$READY_PORT
  monitor-uri /warm
END
  echo "the pod is warm"
  while listens; do sleep 1; done
  kill $!
  wait $!
  echo "the server has stopped listening"
}

main() {
  echo "waiting for the server to listen on $SERVER_PORTS"
  while :; do
    if listens && send_all && listens; then be_ready; else sleep 0.5; fi
  done
}
