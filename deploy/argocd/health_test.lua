-- Usage: lua health_test.lua health.lua

local function platform(ready, stalled, phase, spec)
  return {
    metadata = { generation = 2 },
    spec = spec,
    status = {
      observedGeneration = 2,
      conditions = {
        { type = "Ready", status = ready, message = "from Ready" },
        { type = "Stalled", status = stalled, message = "from Stalled" },
      },
      steps = phase and {
        { name = "web.service", phase = "Ready" },
        { name = "db.cluster", phase = phase, conditions = { { type = "Ready", message = "from the step" } } },
      },
    },
  }
end

local stale = platform("True", "False", "Ready")
stale.metadata.generation = 3
local unseen = "Waiting for the controller to see this generation"

local cases = {
  { "no status", { metadata = { generation = 1 } }, "Progressing", unseen },
  { "the default status", { metadata = { generation = 1 }, status = { observedGeneration = -1 } }, "Progressing", unseen },
  { "Ready for the previous spec", stale, "Progressing", unseen },
  { "no conditions", { metadata = { generation = 1 }, status = { observedGeneration = 1 } }, "Progressing", "" },
  { "coming up", platform("False", "False", "Progressing"), "Progressing", "from Ready" },
  { "Ready", platform("True", "False", "Ready"), "Healthy", "from Ready" },
  { "suspended", platform("True", "False", "Ready", { suspend = true }), "Suspended", "spec.suspend is set" },
  { "awaiting approval", platform("False", "True", "AwaitingApproval"), "Suspended", "db.cluster: from the step" },
  { "a failed step", platform("False", "True", "Failed"), "Degraded", "db.cluster: from the step" },
  { "a step that broke later", platform("False", "False", "Degraded"), "Degraded", "db.cluster: from the step" },
  { "an invalid spec", platform("False", "True"), "Degraded", "from Stalled" },
}

for _, case in ipairs(cases) do
  local name, obj, status, message = table.unpack(case)
  local health = assert(loadfile(arg[1], "t", { obj = obj, ipairs = ipairs }))()
  assert(health.status == status and health.message == message, name .. ": got " .. health.status .. ", " .. health.message)
end
print(#cases .. " health cases passed")
