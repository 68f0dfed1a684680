-- As reviews.lua, for one connection, and adds the p99 of the requests' own times. wrk's p99 also counts the requests
-- that a stall kept it from sending.
dofile((debug.getinfo(1, "S").source:match("^@(.*/)")) .. "reviews.lua")

local ffi = require("ffi")
ffi.cdef("typedef struct { long seconds, nanoseconds; } timespec; int clock_gettime(int, timespec *);")
local MONOTONIC, clock, next_review, sent, only_thread = 1, ffi.new("timespec"), request, 0, nil
local report = done
by_microseconds = {}

local function now()
  ffi.C.clock_gettime(MONOTONIC, clock)
  return tonumber(clock.seconds) * 1e6 + tonumber(clock.nanoseconds) / 1e3
end

function setup(thread)
  only_thread = thread
end

function request()
  sent = now()
  return next_review()
end

function response()
  local taken = math.ceil(now() - sent)
  by_microseconds[taken] = (by_microseconds[taken] or 0) + 1
end

function done(summary, latency)
  local counts, counted, p99 = only_thread:get("by_microseconds"), 0, 0
  while counted < 0.99 * summary.requests do
    p99 = p99 + 1
    counted = counted + (counts[p99] or 0)
  end
  report(summary, latency, nil, string.format(', "plain_p99": %d', p99))
end
