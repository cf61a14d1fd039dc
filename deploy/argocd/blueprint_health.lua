-- Argo CD's health check for a Blueprint: healthy once its rollout has reached every Platform that takes part.
local status = obj.status or {}
local rollout = (obj.spec or {}).rollout or {}

local function condition(name)
  for _, candidate in ipairs(status.conditions or {}) do
    if candidate.type == name then return candidate end
  end
  return {}
end

local function wave_in(phase)
  for _, wave in ipairs(status.waves or {}) do
    if wave.phase == phase then return wave end
  end
end

local function verdict(health, message)
  return { status = health, message = message or "" }
end

if status.observedGeneration == nil or status.observedGeneration ~= obj.metadata.generation then
  return verdict("Progressing", "Waiting for the controller to see this generation")
end

local ready, stalled, valid = condition("Ready"), condition("Stalled"), condition("Valid")
if ready.status == "True" then return verdict("Healthy", ready.message) end
if valid.status == "False" then return verdict("Degraded", valid.message) end
if wave_in("Halted") or status.rolledBack then return verdict("Degraded", ready.message) end

-- Waiting for a person is not a failure.
if rollout.paused or wave_in("AwaitingApproval") then return verdict("Suspended", ready.message) end

if stalled.status == "True" then return verdict("Degraded", stalled.message) end
return verdict("Progressing", ready.message)
