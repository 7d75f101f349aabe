//! The handlers of the [orders](crate::orders).

use std::{sync::Arc, time::Duration};

use rillwork::{Context, Handler, JobError, JobResult, Winner, Worker, async_trait};
use tokio::time::sleep;

use crate::{
    ledger::{Ending, Topic},
    orders::{Course, Fulfil, Notify, ORDER_JOB, PARCELS, Parcel, Ship, checksum, labels_of},
    workers::{
        actor::{Actor, SCRIPTED},
        journal::OpenRun,
    },
    workload::fingerprint,
};

const NAP: Duration = Duration::from_millis(150);

struct Shop(Arc<Actor>);

pub(super) fn with_orders(worker: Worker, actor: &Arc<Actor>) -> Worker {
    let shop = || Shop(Arc::clone(actor));
    let worker = worker.register::<Fulfil>(shop()).register::<Ship>(shop());
    worker.register::<Parcel>(shop()).register::<Notify>(shop())
}

impl Shop {
    fn begin(&self, ctx: &Context) -> OpenRun<'_> {
        self.0.journal.start(ORDER_JOB, ctx.attempt(), fingerprint(ctx.id()))
    }
}

#[async_trait]
impl Handler<Fulfil> for Shop {
    async fn handle(&self, Fulfil { number, course }: Fulfil, ctx: Context) -> JobResult<u64> {
        let mut run = self.begin(&ctx);
        ctx.on_abort("refund", Notify::Refund(number)).await?;
        run.note(Topic::Armed, number);
        let reserve = async {
            run.note(Topic::Reserved, number);
            Ok(())
        };
        ctx.step("reserve", reserve).await?;
        ctx.sleep("nap", NAP).await?;
        let paid: u64 = match course {
            Course::Unpaid => ctx
                .signal("paid")
                .timeout(NAP)
                .await?
                .ok_or_else(|| JobError::permanent(SCRIPTED))?,
            _ => ctx.signal("paid").await?,
        };
        let parcels = Ship::Parcels { order: number, course };
        let race = ctx.race("first", ctx.call("ship", parcels), ctx.call("idle", Ship::Never));
        let Winner::First(checksum) = race.await? else {
            return Err(JobError::permanent("the wrong child has won"));
        };
        ctx.spawn("receipt", Notify::Receipt(number)).await?;
        run.ending = Ending::Succeeded;
        Ok(paid + checksum)
    }
}

#[async_trait]
impl Handler<Ship> for Shop {
    async fn handle(&self, job: Ship, ctx: Context) -> JobResult<u64> {
        let Ship::Parcels { order, course } = job else { return ctx.signal("never").await };
        let parcel = |label| Parcel { label, course };
        Ok(checksum(ctx.call_all("parcels", labels_of(order).map(parcel)).await?))
    }
}

#[async_trait]
impl Handler<Parcel> for Shop {
    async fn handle(&self, Parcel { label, course }: Parcel, ctx: Context) -> JobResult<u64> {
        let mut run = self.begin(&ctx);
        run.note(Topic::Packed, label);
        sleep(Duration::from_millis(label % 7 * 20)).await;
        let is_lost = label % PARCELS == 1
            && (course == Course::LosesAParcel
                || (course == Course::Replayed
                    && self.0.is_first_run(label.try_into()?, "parcel")?));
        run.ending = if is_lost { Ending::Failed } else { Ending::Succeeded };
        if is_lost { Err(JobError::permanent(SCRIPTED)) } else { Ok(label) }
    }
}

#[async_trait]
impl Handler<Notify> for Shop {
    async fn handle(&self, job: Notify, ctx: Context) -> JobResult {
        let mut run = self.begin(&ctx);
        match job {
            Notify::Refund(order) => run.note(Topic::Refunded, order),
            Notify::Receipt(order) => run.note(Topic::Thanked, order),
        }
        run.ending = Ending::Succeeded;
        Ok(())
    }
}
