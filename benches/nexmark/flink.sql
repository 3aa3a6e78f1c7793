-- What every query reads on Flink. The harness fills in the variables, and adds the query.
CREATE TABLE events (
  event_type INT,
  date_time TIMESTAMP(3),
  person ROW<id BIGINT, name STRING, email_address STRING, credit_card STRING, city STRING, state STRING, extra STRING>,
  auction ROW<id BIGINT, item_name STRING, description STRING, initial_bid BIGINT, reserve BIGINT,
              expires TIMESTAMP(3), seller BIGINT, category BIGINT, extra STRING>,
  bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, extra STRING>,
  WATERMARK FOR date_time AS date_time - INTERVAL '4' SECOND
) WITH (
  'connector' = 'kafka',
  'properties.bootstrap.servers' = '${BROKERS}',
  'topic' = '${IN}',
  'scan.startup.mode' = 'earliest-offset',
  'scan.bounded.mode' = 'latest-offset',
  'format' = 'json',
  'json.timestamp-format.standard' = 'ISO-8601'
);

CREATE VIEW persons AS SELECT e.person.*, date_time FROM events e WHERE event_type = 0;
CREATE VIEW auctions AS SELECT e.auction.*, date_time FROM events e WHERE event_type = 1;
CREATE VIEW bids AS SELECT e.bid.*, date_time FROM events e WHERE event_type = 2;
