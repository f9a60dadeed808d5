//! Subqueries and set operations that lose nulls, counts or correlation.

use datafusion::common::JoinType;
use datafusion::error::Result;

use crate::support::Session;

corrected!(subqueries: decorrelation, empty_scalar, set_operation_counts);

/// The shapes of TPC-H's subqueries, over nullable columns.
#[tokio::test]
async fn subqueries_that_datafusion_gets_right_keep_their_plans() {
    let session = Session::with(&[("gpu.placement", "never")]);
    session.run("CREATE TABLE t (k BIGINT, v DOUBLE, n INT) AS VALUES (1, 2, 3)").await;
    for condition in [
        "EXISTS (SELECT * FROM t AS u WHERE u.k = t.k AND u.n <> t.n)",
        "NOT EXISTS (SELECT * FROM t AS u WHERE u.k = t.k)",
        "k NOT IN (SELECT k FROM t AS u WHERE n > 0)",
        "k IN (SELECT k FROM t AS u GROUP BY k HAVING max(n) > 300)",
        "v < (SELECT 0.2 * max(n) FROM t AS u WHERE u.k = t.k)",
        "k IN (SELECT k FROM t AS u WHERE n > (SELECT min(n) FROM t AS w WHERE w.k = u.k))",
        "n > (SELECT max(n) FROM t AS u)",
    ] {
        let sql = format!("SELECT k FROM t WHERE {condition}");
        assert_eq!(session.run(&sql).await.text(), session.stock().run(&sql).await.text());
    }
}

#[tokio::test]
async fn data_frames_tell_a_set_operation_from_a_semi_join() -> Result<()> {
    let context = Session::with(&[]).0;
    let thrice = context.sql("SELECT * FROM (VALUES (4), (4), (4)) AS l(a)").await?;
    let once = context.sql("SELECT * FROM (VALUES (4)) AS r(b)").await?;
    assert_eq!(thrice.clone().intersect(once.clone())?.count().await?, 1);
    assert_eq!(thrice.clone().except(once.clone())?.count().await?, 2);
    assert_eq!(thrice.join(once, JoinType::LeftSemi, &["a"], &["b"], None)?.count().await?, 3);
    Ok(())
}
