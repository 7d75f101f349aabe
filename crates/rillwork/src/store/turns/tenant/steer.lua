-- Changes what is set for one tenant.
-- Keys: the tenant's partition. Arguments: group; tenant; `limits` and their text, `pause_for` and a time, or `resume`.
-- Reply: {0}.
local books = require('turns/books')
local clock = require('script/clock')
local commit = require('script/commit')
local hints = require('delivery/hints')
local meta = require('queues/meta')
local mode = require('turns/mode')
local tenants = require('turns/tenant/tenants')
local group, change = meta.open_group(KEYS[1], ARGV[1]), ARGV[3]
local it = books.of(group)
local tenant = tenants.of(it, ARGV[2])

if change == 'limits' then
  require('turns/tenant/tenant_extras').set_limits(tenant, ARGV[4])
elseif change == 'pause_for' then
  -- A handler's short pause must not end an operator's.
  tenant.paused_until = math.max(tenant.paused_until or 0, clock.after(tonumber(ARGV[4])))
  tenant.has_extras = true
  mode.expect_tenants(group.partition)
else
  tenant.paused_until = nil
end
tenants.review(it, tenant)
-- Workers may have another time to wait for.
hints.alert(group)
commit.run()
return { 0 }
