//! Each operation, from one client to another.

use rootcast_space::{ChangeKind, Event, Template, Type, template, tuple};

use crate::site::{PATIENCE, Site, soon};

#[tokio::test]
async fn a_job_goes_from_a_master_to_a_worker_and_its_result_comes_back() {
    let site = Site::new().await;
    let (master, worker) = (site.space().await, site.space().await);
    let mut watch = master.watch(&template![], ChangeKind::ALL).await.unwrap();
    let working = async {
        let transaction = worker.begin().await.unwrap();
        let job = transaction.take_within(&template!["job", Type::Int], PATIENCE).await;
        let number = job.unwrap().unwrap().get(1).unwrap().to_string();
        transaction.write(&tuple!["done", &number]).await.unwrap();
        assert_eq!(master.count(&template!["job", 7]).await, Ok(1));
        transaction.commit().await.unwrap();
    };
    let job = tuple!["job", 7];
    let (id, ()) = tokio::join!(master.write(&job), working);
    assert_eq!(master.read(&Template::id(id.unwrap())).await, Ok(None));

    for kind in [ChangeKind::Write, ChangeKind::Delete, ChangeKind::Write] {
        let Some(Ok(Event::Change(change))) = soon(watch.next()).await else { panic!("no change") };
        assert_eq!(change.kind(), kind);
    }
    let mut all = master.iter(&template![], 1).await.unwrap();
    assert_eq!(*all.next().await.unwrap().unwrap(), tuple!["done", "7"]);
    assert_eq!(all.next().await, Ok(None));
    site.host.shutdown().await;
    rootcast_space::Store::open(&site.folder).unwrap();
}
