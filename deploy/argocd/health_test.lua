-- Tests the health checks that lie beside this file. Usage: lua health_test.lua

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
local mistaken = platform("False", "True", "AwaitingApproval")
mistaken.status.conditions[2].reason = "InvalidSpec"
local unseen = "Waiting for the controller to see this generation"

local platforms = {
  { "no status", { metadata = { generation = 1 } }, "Progressing", unseen },
  { "the default status", { metadata = { generation = 1 }, status = { observedGeneration = -1 } }, "Progressing", unseen },
  { "Ready for the previous spec", stale, "Progressing", unseen },
  { "no conditions", { metadata = { generation = 1 }, status = { observedGeneration = 1 } }, "Progressing", "" },
  { "coming up", platform("False", "False", "Progressing"), "Progressing", "from Ready" },
  { "Ready", platform("True", "False", "Ready"), "Healthy", "from Ready" },
  { "suspended", platform("True", "False", "Ready", { suspend = true }), "Suspended", "spec.suspend is set" },
  { "a suspended instance", platform("True", "False", nil, { platform = { suspend = true } }), "Suspended", "spec.suspend is set" },
  { "awaiting approval", platform("False", "True", "AwaitingApproval"), "Suspended", "db.cluster: from the step" },
  { "a failed step", platform("False", "True", "Failed"), "Degraded", "from Stalled" },
  { "an invalid spec while awaiting approval", mistaken, "Degraded", "from Stalled" },
  { "a step that broke later", platform("False", "False", "Degraded"), "Degraded", "db.cluster: from the step" },
  { "an invalid spec", platform("False", "True"), "Degraded", "from Stalled" },
}

local function blueprint(ready, stalled, phase, paused)
  local obj = platform(ready, stalled, nil, { rollout = { paused = paused } })
  obj.status.waves = { { name = "canary", phase = "Complete" }, { name = "rest", phase = phase } }
  return obj
end

local edited, invalid = blueprint("True", "False", "Complete"), blueprint("False", "True", "AwaitingApproval")
edited.metadata.generation = 3
table.insert(invalid.status.conditions, { type = "Valid", status = "False", message = "from Valid" })
local undone = blueprint("False", "False", "Pending")
undone.status.rolledBack = true

local blueprints = {
  { "no status", { metadata = { generation = 1 } }, "Progressing", unseen },
  { "Ready for the previous spec", edited, "Progressing", unseen },
  { "rolling out", blueprint("False", "False", "Soaking"), "Progressing", "from Ready" },
  { "rolled out", blueprint("True", "False", "Complete"), "Healthy", "from Ready" },
  { "paused", blueprint("False", "False", "Progressing", true), "Suspended", "from Ready" },
  { "awaiting approval", blueprint("False", "True", "AwaitingApproval"), "Suspended", "from Ready" },
  { "halted, then paused", blueprint("False", "True", "Halted", true), "Degraded", "from Ready" },
  { "rolled back", undone, "Degraded", "from Ready" },
  { "invalid", invalid, "Degraded", "from Valid" },
  { "stalled otherwise", blueprint("False", "True", "Complete"), "Degraded", "from Stalled" },
}

local folder = arg[0]:match("^(.*/)") or ""
for script, cases in pairs({ ["health.lua"] = platforms, ["blueprint_health.lua"] = blueprints }) do
  for _, case in ipairs(cases) do
    local name, obj, status, message = table.unpack(case)
    local health = assert(loadfile(folder .. script, "t", { obj = obj, ipairs = ipairs }))()
    local got = script .. ", " .. name .. ": got " .. health.status .. ", " .. health.message
    assert(health.status == status and health.message == message, got)
  end
end
print(#platforms + #blueprints .. " health cases passed")
