-- Argo CD's health check for a Platform. Argo CD passes it as `obj`, and offers no string library.
local status = obj.status or {}
-- An instance of a Blueprint's own kind keeps the Platform's fields in spec.platform.
local spec = (obj.spec or {}).platform or obj.spec or {}

local function condition(holder, name)
  for _, candidate in ipairs(holder.conditions or {}) do
    if candidate.type == name then return candidate end
  end
  return {}
end

local function step_in(phase)
  for _, step in ipairs(status.steps or {}) do
    if step.phase == phase then return step end
  end
end

local function verdict(health, message)
  return { status = health, message = message or "" }
end

local function blame(health, step)
  return verdict(health, step.name .. ": " .. (condition(step, "Ready").message or step.phase))
end

if status.observedGeneration == nil or status.observedGeneration ~= obj.metadata.generation then
  return verdict("Progressing", "Waiting for the controller to see this generation")
end
if spec.suspend then return verdict("Suspended", "spec.suspend is set") end

local ready, stalled = condition(status, "Ready"), condition(status, "Stalled")
if ready.status == "True" then return verdict("Healthy", ready.message) end

-- Waiting for a person stalls the Platform but is no failure. An invalid spec leaves the steps as they last were.
local waiting = step_in("AwaitingApproval")
local only_waits = waiting and condition(waiting, "Ready").reason == stalled.reason
if stalled.status == "True" and not only_waits then return verdict("Degraded", stalled.message) end

local broken = step_in("Failed") or step_in("Degraded")
if broken then return blame("Degraded", broken) end
if waiting then return blame("Suspended", waiting) end
return verdict("Progressing", ready.message)
