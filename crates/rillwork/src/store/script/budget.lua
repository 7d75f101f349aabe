-- Bounds the bytes of jobs that one call takes into Lua, since the server does nothing else meanwhile.
--
-- An entry's size is known only once it has been read. So entries are read a `step` at a time, and a call can pass its
-- budget by one step.
local budget = { BYTES = 2 * 1024 * 1024, left = 2 * 1024 * 1024, step = 8 }

function budget.spend(bytes)
  budget.left = budget.left - bytes
end

-- How many to read next, given the size of the largest so far, if any has been read.
function budget.likely_to_fit(largest)
  return largest and math.max(1, math.min(budget.step, math.floor(budget.left / largest))) or 1
end

function budget.is_spent()
  return budget.left <= 0
end

return budget
