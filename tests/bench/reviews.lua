-- For wrk: posts the lines of the file named after `--` in turn, and prints the results as JSON.
local requests, turn = {}, 0

function init(arguments)
  wrk.headers["Content-Type"] = "application/json"
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, nil, body)
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency, _, more_fields)
  local errors = summary.errors
  print(string.format('{"rate": %f, "p99": %d, "errors": %d%s}', summary.requests / summary.duration * 1e6,
    latency:percentile(99), errors.connect + errors.read + errors.write + errors.status + errors.timeout, more_fields or ""))
end
