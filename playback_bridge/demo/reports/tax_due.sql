-- id: reports/tax_due
SELECT l_shipmode, sum(l_extendedprice::DOUBLE * l_tax) AS tax FROM lineitem GROUP BY l_shipmode;
