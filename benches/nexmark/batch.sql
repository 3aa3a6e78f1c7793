-- What every query reads in DataFusion's batch engine. The harness fills in the variables.
CREATE EXTERNAL TABLE events (
  event_type INT,
  date_time TIMESTAMP,
  person STRUCT<id BIGINT, name TEXT, email_address TEXT, credit_card TEXT, city TEXT, state TEXT, extra TEXT>,
  auction STRUCT<id BIGINT, item_name TEXT, description TEXT, initial_bid BIGINT, reserve BIGINT, expires TIMESTAMP,
                 seller BIGINT, category BIGINT, extra TEXT>,
  bid STRUCT<auction BIGINT, bidder BIGINT, price BIGINT, channel TEXT, url TEXT, extra TEXT>
) STORED AS JSON LOCATION '${EVENTS}';

CREATE EXTERNAL TABLE side_input (id BIGINT, label TEXT) STORED AS CSV LOCATION '${SIDE_INPUT}';

CREATE TABLE persons AS
SELECT person.id AS id, person.name AS name, person.city AS city, person.state AS state, date_time
FROM events WHERE event_type = 0;

CREATE TABLE auctions AS
SELECT auction.id AS id, auction.item_name AS item_name, auction.description AS description,
       auction.initial_bid AS initial_bid, auction.reserve AS reserve, auction.expires AS expires,
       auction.seller AS seller, auction.category AS category, auction.extra AS extra, date_time
FROM events WHERE event_type = 1;

CREATE TABLE bids AS
SELECT bid.auction AS auction, bid.bidder AS bidder, bid.price AS price, bid.channel AS channel, bid.url AS url,
       bid.extra AS extra, date_time
FROM events WHERE event_type = 2;
