-- How a parent learns of its children's endings.
--
-- The children of one call share a *token*, under which the parent counts those that are still out. It sleeps through
-- their reports until the last one, or until a failure if that ends its wait.
local clock = require('script/clock')
local commit = require('script/commit')
local header = require('lifecycle/header')
local keys = require('queues/keys')
local outbox = require('compose/outbox')
local state = require('workflow/state')
-- A report's first byte is one of `outbox.ENDINGS`, or one of these.
local children = { LOST = 4, NO_ROOM = 5 }

local ID_BYTES, TOKEN_BYTES = 36, 16

function children.report_of(ending)
  local detail = ending.state == 'dead' and ending.reason .. ' ' .. ending.error or ending.output or ''
  return string.char(outbox.code_of(ending)) .. detail
end

-- A child that has failed reports only once its own children have ended, so that compensation goes from the inside
-- out. One that has moved to another queue will report from there.
function children.on_ending(group, from, ending, extensions)
  local parent, partition = extensions[header.AWAITED], group.partition
  if #parent <= ID_BYTES or ending.state == 'moved' then
    return
  end
  local row = string.char(outbox.CHILD_REPORT) .. parent:sub(1, ID_BYTES) .. from.id .. children.report_of(ending)
  local own = partition.opened and partition.opened[from.id]
  if own and own.ended and own.check_at and ending.state ~= 'done' then
    state.set(own, 'report', outbox.addressed(parent:sub(ID_BYTES + 1), row))
  else
    outbox.post(partition, parent:sub(ID_BYTES + 1), row)
  end
end

-- Twice the number of a token's children that are out, plus one if any has failed.
local function tally_of(workflow, token)
  return tonumber(state.get(workflow, 'left:' .. token)) or 0
end

function children.have_ended(workflow, token)
  return tally_of(workflow, token) < 2
end

function children.any_has_failed(workflow, token)
  return tally_of(workflow, token) % 2 == 1
end

-- `child` starts with its token, and has what `workflow/tend` needs to find it.
function children.add(workflow, id, child)
  local token = child:sub(1, TOKEN_BYTES)
  commit.gather('HSET', keys.children(workflow), id, child)
  workflow.children_added = workflow.children_added + 1
  state.set(workflow, 'left:' .. token, tally_of(workflow, token) + 2)
  if not workflow.check_at then
    state.set(workflow, 'since', clock.now())
    state.check_at(workflow, clock.now() + state.FIRST_CHECK)
  end
end

function children.withdraw(workflow, token)
  if not children.have_ended(workflow, token) then
    state.set(workflow, 'withdrawn:' .. token, '1')
    state.check_now(workflow)
  end
end

local function deliver(workflow, id, token, report)
  local mail = require('workflow/mail')
  if not mail.has_room(workflow, #report - 1) then
    report = report:byte() == outbox.ENDINGS.done and #report > 1 and string.char(children.NO_ROOM) or report:sub(1, 1)
  end
  mail.add(workflow, mail.REPORT, id, report)
  local tally, has_failed = tally_of(workflow, token) - 2, report:byte() ~= outbox.ENDINGS.done
  state.set(workflow, 'left:' .. token, tally >= 2 and tally + (has_failed and 1 - tally % 2 or 0))
  if tally < 2 then
    state.wake_for(workflow, token)
  elseif has_failed then
    state.wake_for(workflow, '!' .. token)
  end
end

-- A child may be reported twice, and counts once.
function children.take_report(partition, parent_id, id, report)
  local workflow = state.open(partition, parent_id)
  local child = workflow.check_at and not workflow[id] and redis.call('HGET', keys.children(workflow), id)
  if not child then
    return
  end
  require('script/server').note_type(keys.children(workflow), 'hash')
  commit.gather('HDEL', keys.children(workflow), id)
  workflow[id], workflow.children_added = true, workflow.children_added - 1
  if workflow.group then
    deliver(workflow, id, child:sub(1, TOKEN_BYTES), report)
  end
  if workflow.ended then
    require('workflow/ending').close_if_childless(workflow)
  end
end

function children.take_row(partition, row)
  local parent_id, id = row:sub(2, 1 + ID_BYTES), row:sub(2 + ID_BYTES, 1 + 2 * ID_BYTES)
  children.take_report(partition, parent_id, id, row:sub(2 + 2 * ID_BYTES))
end

return children
