-- id: reports/nations_by_region
SELECT r_name, n_name FROM nation JOIN region ON n_regionkey = r_regionkey ORDER BY r_name;
