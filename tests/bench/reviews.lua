-- For wrk: posts the files named after `--` in turn, and prints the results as JSON.
local requests, turn = {}, 0

function init(files)
  for index, path in ipairs(files) do
    local file = io.open(path)
    requests[index] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, file:read("*a"))
    file:close()
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"rate": %f, "p99": %d, "errors": %d}', summary.requests / summary.duration * 1e6,
    latency:percentile(99), errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
