-- id: reports/urgent_orders
SELECT o_orderkey, o_totalprice FROM orders ORDER BY o_orderpriority LIMIT 10;
