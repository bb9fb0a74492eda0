-- id: reports/monthly_sales
SELECT date_trunc('month', o_orderdate)::VARCHAR AS month, sum(o_totalprice) AS sales FROM orders GROUP BY 1 ORDER BY 1;
